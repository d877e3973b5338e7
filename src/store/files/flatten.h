/* Merges layers into one folder, sharing their larger files by hard links. */
#pragma once

#include "base/error.h"

typedef enum FlattenMode {
    FLATTEN_EXACT, /* a layer, with everything as an overlay would show it */
    /* For code that is one unprivileged user on a read-only root: all is root's and readable, with
     * no set-id bits, extended attributes or FIFOs. */
    FLATTEN_READABLE,
} FlattenMode;

/* `layers` are lowest first, and `to` is empty. `bytes` gets the size of the files. */
int flatten(const int *layers, size_t count, FlattenMode mode, int to, uint64_t *bytes,
            Error *error);
