/* Turns an archive or a folder into layers. This is all the parsing of an import: of tar, of
 * compression, of JSON. So it is a job (store/tool/worker.h) that jails itself first. */
#pragma once

#include "base/json.h"

typedef struct Unpack {
    const char
        *folder;     /* an OCI layout or an unpacked `docker save` archive; else standard input */
    const char *tag; /* which of several images, or NULL */
    uint64_t bytes_max;
    const char *work; /* a folder with only an empty JAIL_SOURCE in it */
} Unpack;

/* Leaves the layers in `work` as 0, 1 and so on, lowest first. The result has their count as
 * "layers", the image's "digest" and "config", and the counts "lost_owners" and "lost_xattrs". */
int unpack_job(const void *unpack, json_t **result, Error *error);
