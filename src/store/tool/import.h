/* Adds an image from an archive or a folder to the store. */
#pragma once

#include "store/store.h"
#include "store/tool/unpack.h"

/* Reads `archive` if the request names no folder. Prints the image's name and digest. */
int import_image(const Store *store, Unpack request, int archive, const char *source,
                 const char *name, Error *error);
