/* What the fuzz targets share. A target looks for more than crashes: it CHECKs what the parser
 * promises of whatever it accepts. */
#pragma once

#include <stdio.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: broken promise: %s\n", __FILE__, __LINE__, #condition);        \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* Whether a call that returned `result` succeeded. One that did not must have said why. */
static inline bool accepted(int result, const Error *error) {
    CHECK(result >= 0 || (error->code == -result && error->message[0]));
    return result >= 0;
}

static inline bool same_bytes(const Buf *buf, const void *data, size_t size) {
    return buf_size(buf) == size && memcmp(buf_data(buf), data, size) == 0;
}

/* The input up to the next `separator` or its end, in memory that ends where the text does. */
static inline char *next_text(Reader *input, char separator) {
    const uint8_t *end = memchr(input->next, separator, input->left);
    size_t size = end ? (size_t)(end - input->next) : input->left;
    char *text = xmemdup(input->next, size);
    get_raw(input, size + (end != NULL));
    return text;
}

/* Up to `most` bytes in memory of exactly their size, so that ASan sees a read past either end. */
static inline void *next_piece(Reader *input, size_t most, size_t *size) {
    *size = MIN(most, input->left);
    return memcpy(xcalloc(MAX(*size, 1), 1), get_raw(input, *size), *size);
}

/* The descriptor of a folder for this process alone, emptied by each call. */
int scratch_folder(const char **path);
int new_folder(int dir, const char *name);
/* For code that is root of a user namespace. It must be called before libFuzzer has a thread. */
void become_namespace_root(void);
