/* Turns an archive or a folder into a root filesystem, in a child that can do nothing else. */
#pragma once

#include "base/json.h"

#define UNPACK_ENTRIES_MAX 2000000

typedef struct Unpack {
    int archive;        /* a file or pipe to read, or -1 */
    const char *folder; /* else an OCI layout, or an unpacked `docker save` archive */
    const char *tag;    /* which of several images, or NULL */
    uint64_t bytes_max;
    const char *work; /* an empty folder, in which IMAGE_ROOT appears */
} Unpack;

/* Shows progress. Gives an object with the image's digest, size and env. */
int unpack_image(const Unpack *request, json_t **out, Error *error);
