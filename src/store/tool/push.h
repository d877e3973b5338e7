/* Uploads an image to a registry. */
#pragma once

#include "store/store.h"

int push_image(const Store *store, const char *name, const char *reference, bool insecure,
               Error *error);
