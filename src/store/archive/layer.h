/* Unpacks one tar stream into a folder. libarchive only parses: every file is made here, beneath a
 * descriptor, with links resolved as if that folder were /. So this is safe with no confinement
 * around it, and a fuzzer can call it as it is.
 *
 * Owners, modes, times, links, FIFOs and the attributes of xattr_is_kept() are kept. Devices and
 * sockets are left out. The caller is root of a user namespace, and the folder is beneath one that
 * only the caller's host user can enter, since it will hold set-id files. */
#pragma once

#include "base/error.h"
#include "store/checksum.h"

/* How an archive says that a name, or all in a folder, has been removed. */
#define WHITEOUT ".wh."
#define WHITEOUT_OPAQUE ".wh..wh..opq"

/* Shared by all the layers of an image. */
typedef struct UnpackBudget {
    uint64_t bytes_max, entries_max;
    uint64_t bytes, entries;           /* so far; the holes of sparse files count */
    uint64_t lost_owners, lost_xattrs; /* that this host could not give to their files */
} UnpackBudget;

typedef struct Layer {
    int input;      /* tar: plain, gzip, zstd, xz or bzip2 */
    bool whiteouts; /* whether .wh. entries delete what earlier layers made */
    unsigned ids;   /* how many the user namespace has, from 0 */
    UnpackBudget *budget;
    /* With how much of the input has been read. May be NULL. */
    void (*progress)(void *arg, uint64_t done);
    void *arg;
    const char *diff_id;      /* what `digest` must be, or NULL if any SHA-256 will do */
    char digest[DIGEST_SIZE]; /* out: of the tar once decompressed */
} Layer;

int layer_apply(Layer *layer, int root, Error *error);
