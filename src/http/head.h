/* The head of an HTTP/1.1 request or response. How the body is framed is kept in members, never in
 * fields, so a head that is sent on cannot disagree with the body that follows it. */
#pragma once

#include "base/buf.h"

#define HTTP_FIELDS_MAX 128

/* Values of `length` other than a size. */
enum {
    HTTP_NO_BODY = -1,
    HTTP_STREAMED = -2, /* not known ahead: chunked, or until the connection closes */
};

typedef struct HttpField {
    char *name, *value;
} HttpField;

typedef struct HttpHead {
    char *method, *target; /* of a request; the target is as it was sent */
    int status;            /* of a response */
    int64_t length;
    /* Another protocol follows: CONNECT, a request with Upgrade and no body, or their acceptance.
     */
    bool upgrade;
    bool close; /* the connection ends after this exchange */
    bool is_1_0;
    HttpField *fields; /* in order; without Content-Length and Transfer-Encoding */
    size_t field_count;
} HttpHead;

void http_head_clear(HttpHead *head);
#define cleanup_head cleanup(http_head_clear)
/* `out` must be zeroed. */
void http_head_copy(HttpHead *out, const HttpHead *head);

/* Names match in any case. The first value, or NULL. */
const char *http_get(const HttpHead *head, const char *name);
size_t http_count(const HttpHead *head, const char *name);
/* Whether any field called `name` lists `token`, in any case and with any ;parameters. */
bool http_has_token(const HttpHead *head, const char *name, const char *token);

/* False, with nothing changed, for a name or value that HTTP cannot carry, such as a line break. */
bool http_add(HttpHead *head, const char *name, const char *value);
/* The same, replacing every field of that name. */
bool http_set(HttpHead *head, const char *name, const char *value);
void http_remove(HttpHead *head, const char *name);
/* Removes what is meant for one connection only: Connection and what it names, Keep-Alive, Expect,
 * Proxy-*, TE, and Upgrade unless `upgrade` is set. Host always stays. */
void http_remove_hop_fields(HttpHead *head);

/* Whether the body has a Content-Encoding that changes its bytes. */
bool http_is_encoded(const HttpHead *head);

bool http_valid_name(const char *name);
bool http_valid_value(const char *value);
const char *http_reason(int status);

/* Appends the head as HTTP/1.1, with the fields that `length`, `upgrade` and `close` call for. With
 * `is_1_0`, a streamed body is left unframed. */
void http_head_write(Buf *out, const HttpHead *head);
/* Appends the end of a chunked body, with the fields of `trailers` if that is not NULL. */
void http_last_chunk_write(Buf *out, const HttpHead *trailers);
