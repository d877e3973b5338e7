/* Reaching a file by a path in which anything may have been made a link, or a FIFO. */
#pragma once

#include "base/digest.h"
#include "base/macro.h"

#define COMPARED_BYTES_MAX (1024 * MIB) /* of the files in one patch */

/* For reading. Negative unless `path` is a regular file. `dir` may be negative. */
int open_regular(int dir, const char *path);
/* The folder that holds `path`, with O_PATH. */
int open_parent(int dir, const char *path);
/* NULL unless `path` is a symbolic link. */
char *read_link(int dir, const char *path);
/* Appends exactly `size` bytes of `from` to `to`. */
int copy_bytes(int from, int to, uint64_t size);
/* SHA-256 of `size` bytes from `offset`, or "" if they cannot be read. Returns `out`. */
char *digest_bytes(int file, uint64_t offset, uint64_t size, char out[static SHA256_HEX_SIZE]);
