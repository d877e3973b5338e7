#include "store/checksum.h"

#include <stdio.h>

#include "base/text.h"

#define HEX "0123456789abcdef"

/* Those that the OCI image specification registers and its tools write. */
static const struct Algorithm {
    const char *prefix;
    size_t digits;
    void (*start)(SHA2_CTX *state);
    void (*add)(SHA2_CTX *state, const uint8_t *data, size_t size);
    char *(*end)(SHA2_CTX *state, char *hex);
} ALGORITHMS[] = {
    {"sha256:", 64, SHA256Init, SHA256Update, SHA256End},
    {"sha512:", 128, SHA512Init, SHA512Update, SHA512End},
};

static const struct Algorithm *algorithm_of(const char *digest) {
    for (size_t i = 0; digest && i < COUNT(ALGORITHMS); i++) {
        const char *hex = text_after(digest, ALGORITHMS[i].prefix);
        if (hex && strlen(hex) == ALGORITHMS[i].digits && !hex[strspn(hex, HEX)])
            return &ALGORITHMS[i];
    }
    return NULL;
}

bool digest_is_valid(const char *text) {
    return algorithm_of(text) != NULL;
}

void digest_from_name(const char *name, char out[static DIGEST_SIZE]) {
    size_t digits = strspn(name, HEX);
    for (size_t i = 0; i < COUNT(ALGORITHMS); i++)
        if (digits == ALGORITHMS[i].digits)
            snprintf(out, DIGEST_SIZE, "%s%.*s", ALGORITHMS[i].prefix, (int)digits, name);
}

void checksum_start(Checksum *checksum, const char *like) {
    checksum->algorithm = algorithm_of(like) ?: &ALGORITHMS[0];
    checksum->algorithm->start(&checksum->state);
}

void checksum_add(Checksum *checksum, const void *data, size_t size) {
    checksum->algorithm->add(&checksum->state, data, size);
}

char *checksum_end(Checksum *checksum, char out[static DIGEST_SIZE]) {
    checksum->algorithm->end(&checksum->state, stpcpy(out, checksum->algorithm->prefix));
    return out;
}
