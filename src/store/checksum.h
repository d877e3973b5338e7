/* The digests by which images name their parts: "sha256:" or "sha512:", then lower-case hex. */
#pragma once

#include <sha2.h>

#include "base/macro.h"

#define DIGEST_SIZE (sizeof "sha512:" + 128)

typedef struct Checksum {
    const struct Algorithm *algorithm;
    SHA2_CTX state;
} Checksum;

bool digest_is_valid(const char *text);
/* The digest whose hex starts the file name `name`. Leaves `out` alone if there is none. */
void digest_from_name(const char *name, char out[static DIGEST_SIZE]);

/* With the algorithm of the digest `like`, or SHA-256 if that is NULL. */
void checksum_start(Checksum *checksum, const char *like);
void checksum_add(Checksum *checksum, const void *data, size_t size);
/* Returns `out`. */
char *checksum_end(Checksum *checksum, char out[static DIGEST_SIZE]);
