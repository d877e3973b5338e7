/* Unpacks one tar stream into a folder. libarchive only parses: every file is made here, beneath a
 * descriptor, with links resolved as if that folder were /. So this is safe with no confinement
 * around it, and a fuzzer can call it as it is.
 *
 * The code in a sandbox is one unprivileged user on a read-only root. So owners, set-id bits and
 * extended attributes are dropped, all is made readable, and devices, FIFOs and sockets are left
 * out. */
#pragma once

#include "base/error.h"
#include "store/checksum.h"

#define LAYER_DEPTH_MAX 128

/* Shared by all the layers of an image. */
typedef struct UnpackBudget {
    uint64_t bytes_max, entries_max;
    uint64_t bytes, entries; /* so far; the holes of sparse files count */
} UnpackBudget;

typedef struct Layer {
    int input;      /* tar: plain, gzip, zstd, xz or bzip2 */
    bool whiteouts; /* whether .wh. entries delete what earlier layers made */
    UnpackBudget *budget;
    /* With how much of the input has been read. May be NULL. */
    void (*progress)(void *arg, uint64_t done);
    void *arg;
    const char *diff_id;      /* what `digest` must be, or NULL if any SHA-256 will do */
    char digest[DIGEST_SIZE]; /* out: of the tar once decompressed */
} Layer;

int layer_apply(Layer *layer, int root, Error *error);
