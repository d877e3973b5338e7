/* Writes out the contents of an archive's current member. */
#pragma once

#include <archive.h>

#include "base/error.h"

/* To an empty file, holes included. A member may hold more data than the `size` that it declares,
 * which is what its reader has counted; that is refused. */
int contents_write(struct archive *archive, int64_t size, int fd, Error *error);
