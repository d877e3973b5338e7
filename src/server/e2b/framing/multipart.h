/* A reader of multipart/form-data (RFC 7578) that is given the body as it arrives and keeps none of
 * a part's contents. Everything here is pure. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define BOUNDARY_MAX 70
#define PART_HEAD_MAX (16 * KIB)

typedef enum MultipartEvent {
    MULTIPART_MORE,     /* nothing until there is more input */
    MULTIPART_BEGIN,    /* of a part: see `name` and `filename` */
    MULTIPART_CONTENTS, /* the part's next bytes */
    MULTIPART_END,      /* of the part */
} MultipartEvent;

typedef struct Multipart {
    enum { IN_PREAMBLE, AFTER_DELIMITER, IN_CONTENTS, IN_EPILOGUE } state;
    bool begun;
    char delimiter[sizeof "\r\n--" + BOUNDARY_MAX];
    char *name, *filename; /* of the present part; either may be NULL */
} Multipart;

/* `parser` must be zeroed. -EINVAL unless `content_type` has a usable boundary. */
int multipart_init(Multipart *parser, const char *content_type, Error *error);
void multipart_clear(Multipart *parser);

/* Drains `input` up to the next event and returns it, or -EINVAL. Contents are appended to
 * `contents`. After MULTIPART_MORE, no more than PART_HEAD_MAX bytes are left in `input`. */
int multipart_next(Multipart *parser, Buf *input, Buf *contents, Error *error);
/* Whether the closing delimiter has come. A body that ends before it was cut short. */
bool multipart_is_complete(const Multipart *parser);
