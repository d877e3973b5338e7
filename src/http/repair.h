/* Rewrites the lines of a response (its head, chunk sizes and trailers) into the form that a strict
 * parser takes. Real servers bend the grammar in ways that clients forgive. Only what has a single
 * reading is mended; anything else is refused, here or by the parser. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef enum LineKind { LINE_STATUS, LINE_FIELD, LINE_CHUNK_SIZE, LINE_CHUNK_END } LineKind;

/* Ready for a new response when zeroed. */
typedef struct Repair {
    LineKind next; /* the parser sets this after a head and after a chunk's size */
    Buf line;      /* unfinished */
    Buf field;     /* held until the next line shows that it does not continue */
    bool has_length;
    uint64_t length;
} Repair;

void repair_clear(Repair *repair);
/* Takes bytes up to the end of one line, and returns how many. Appends what is ready to `out`. */
ssize_t repair_feed(Repair *repair, const char *data, size_t size, Buf *out, Error *error);
