/* Reads what an OCI layout or an unpacked `docker save` archive says about its image. */
#pragma once

#include "base/json.h"
#include "store/checksum.h"

#define MANIFEST_LAYERS_MAX 256

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#endif

typedef struct Blob {
    char *path;               /* within the folder */
    char digest[DIGEST_SIZE]; /* of the file as it is stored; empty where none is given */
} Blob;

typedef struct Manifest {
    Blob config;
    char id[DIGEST_SIZE]; /* the configuration's SHA-256, whichever digest names it */
    Blob *layers;         /* lowest first */
    size_t layer_count;
    Strv diff_ids;    /* for each layer, the digest of its tar once decompressed */
    json_t *settings; /* the configuration's "config": Env, User and the rest */
} Manifest;

/* Returns 1, or 0 if `dir` is neither of the two. `tag` chooses among several images, or is NULL.
 */
int manifest_read(int dir, const char *tag, Manifest *out, Error *error);
void manifest_clear(Manifest *manifest);

/* Returns a descriptor of the blob once its digest has been verified. */
int blob_open(int dir, const Blob *blob, uint64_t size_max, Error *error);
