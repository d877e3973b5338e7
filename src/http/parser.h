/* HTTP/1.1 messages from bytes that are not trusted. It does no input or output. A request must be
 * exact. A response is mended where it has a single reading: see http/repair.h. */
#pragma once

#include "base/error.h"
#include "http/head.h"

#define HTTP_HEAD_MAX (64 * KIB)
#define HTTP_METHOD_MAX 24

typedef struct HttpParser HttpParser;

typedef enum HttpStep {
    PARSED_ALL,  /* and more is needed */
    PARSED_HEAD, /* http_parser_take_head(), then go on, even with no bytes */
    PARSED_END,
} HttpStep;

typedef void HttpBodyFunction(void *arg, const void *data, size_t size);

HttpParser *http_parser_new(bool responses, HttpBodyFunction *body, void *arg);
void http_parser_free(HttpParser *parser);

/* The method of the request whose response comes next, which decides whether that has a body. */
void http_parser_expect(HttpParser *parser, const char *method);
/* Returns an HttpStep and sets `*used`. After a failure the parser can only be freed: EPROTO for a
 * malformed message, EMSGSIZE for too large a head, EPROTONOSUPPORT for another version of HTTP,
 * ENOTSUP for a transfer coding other than chunked. */
int http_parser_feed(HttpParser *parser, const void *data, size_t size, size_t *used, Error *error);
/* `out` is cleared first. */
void http_parser_take_head(HttpParser *parser, HttpHead *out);
/* The fields that followed the body, from PARSED_END until the next PARSED_HEAD. */
HttpHead *http_parser_trailers(HttpParser *parser);
/* Whether the end of the input is how the present body ends. */
bool http_parser_ends_at_eof(const HttpParser *parser);
