/* llhttp, in strict mode, does the parsing. It is stopped after each head and started afresh for
 * each message, so which messages have a body is decided here, alike for all its versions. So is
 * the method, since each version knows only a fixed list of them. */
#include "http/parser.h"

#include <llhttp.h>

#include "base/alloc.h"
#include "http/repair.h"

struct HttpParser {
    llhttp_t llhttp;
    bool responses;
    HttpBodyFunction *body;
    void *arg;

    bool expects_head, expects_connect;
    HttpHead head, trailers;
    Buf method, target, name, value;
    Repair repair;
    uint64_t verbatim; /* how many of a response's next bytes are its body */
    size_t overhead;   /* bytes since the message began, or since the last byte of its body */
    bool in_body, has_no_body, until_eof;
    HttpStep step;
    Error error; /* set by a callback that fails */
};

static int on_target(llhttp_t *llhttp, const char *data, size_t size) {
    buf_add(&((HttpParser *)llhttp->data)->target, data, size);
    return 0;
}

static int on_name(llhttp_t *llhttp, const char *data, size_t size) {
    buf_add(&((HttpParser *)llhttp->data)->name, data, size);
    return 0;
}

static int on_value(llhttp_t *llhttp, const char *data, size_t size) {
    buf_add(&((HttpParser *)llhttp->data)->value, data, size);
    return 0;
}

static int add_field(HttpParser *parser) {
    size_t size = buf_size(&parser->value);
    cleanup_free char *name = buf_take(&parser->name);
    cleanup_free char *value = buf_take(&parser->value);
    HttpHead *head = parser->in_body ? &parser->trailers : &parser->head;
    if (head->field_count == HTTP_FIELDS_MAX)
        return fail(&parser->error, EMSGSIZE, "more than %d header fields", HTTP_FIELDS_MAX);
    while (size > 0 && (value[size - 1] == ' ' || value[size - 1] == '\t'))
        value[--size] = '\0';
    if (strlen(value) != size || !http_add(head, name, value))
        return fail(&parser->error, EPROTO, "malformed HTTP: invalid character in a header");
    return 0;
}

static int on_field(llhttp_t *llhttp) {
    return add_field(llhttp->data) < 0 ? -1 : 0;
}

static int read_framing(HttpParser *parser) {
    HttpHead *head = &parser->head;
    const char *coding = http_get(head, "Transfer-Encoding");
    bool sized = http_get(head, "Content-Length");
    if (coding && (sized || head->is_1_0))
        return fail(&parser->error, EPROTO, "malformed HTTP: Transfer-Encoding with %s",
                    sized ? "Content-Length" : "HTTP/1.0");
    if (coding && (strcasecmp(coding, "chunked") != 0 || !(parser->llhttp.flags & F_CHUNKED) ||
                   http_count(head, "Transfer-Encoding") > 1))
        return fail(&parser->error, ENOTSUP, "the only Transfer-Encoding accepted is chunked");
    if (sized &&
        (!(parser->llhttp.flags & F_CONTENT_LENGTH) || parser->llhttp.content_length > INT64_MAX))
        return fail(&parser->error, EPROTO, "malformed HTTP: invalid Content-Length");
    parser->until_eof = parser->responses && !coding && !sized;
    head->length = sized                         ? (int64_t)parser->llhttp.content_length
                   : coding || parser->until_eof ? HTTP_STREAMED
                                                 : HTTP_NO_BODY;
    parser->has_no_body = head->length == 0 || head->length == HTTP_NO_BODY;
    http_remove(head, "Content-Length");
    http_remove(head, "Transfer-Encoding");
    return 0;
}

static int finish_request_head(HttpParser *parser) {
    HttpHead *head = &parser->head;
    head->target = buf_take(&parser->target);
    head->upgrade = parser->llhttp.upgrade && parser->has_no_body;
    size_t hosts = http_count(head, "Host");
    bool connect = parser->llhttp.method == HTTP_CONNECT;
    if (hosts > 1 || (hosts == 0 && !head->is_1_0 && !connect))
        return fail(&parser->error, EPROTO, "malformed HTTP: a request needs one Host header");
    if (connect && !parser->has_no_body)
        return fail(&parser->error, EPROTO, "malformed HTTP: CONNECT with a body");
    head->upgrade |= connect;
    return 0;
}

static int finish_response_head(HttpParser *parser) {
    HttpHead *head = &parser->head;
    int status = head->status = parser->llhttp.status_code;
    if (status < 100)
        return fail(&parser->error, EPROTO, "malformed HTTP: invalid status code");
    head->upgrade = status == 101 || (parser->expects_connect && status / 100 == 2);
    if (head->upgrade || status < 200 || status == 204)
        head->length = HTTP_NO_BODY;
    if (head->length == HTTP_NO_BODY || status == 304 || parser->expects_head) {
        parser->has_no_body = true;
        parser->until_eof = false;
        /* A size stays, since it tells of the body that GET would have had. */
        if (head->length == HTTP_STREAMED)
            head->length = HTTP_NO_BODY;
    }
    head->close |= parser->until_eof;
    return 0;
}

static int finish_head(HttpParser *parser) {
    HttpHead *head = &parser->head;
    if (parser->llhttp.http_major != 1)
        return fail(&parser->error, EPROTONOSUPPORT, "only HTTP/1.1 and HTTP/1.0 are spoken");
    head->is_1_0 = parser->llhttp.http_minor == 0;
    head->close = head->is_1_0 || http_has_token(head, "Connection", "close");
    TRY(read_framing(parser));
    return parser->responses ? finish_response_head(parser) : finish_request_head(parser);
}

static int on_head(llhttp_t *llhttp) {
    HttpParser *parser = llhttp->data;
    if (finish_head(parser) < 0)
        return -1;
    http_head_clear(&parser->trailers);
    parser->in_body = true;
    parser->repair.next = LINE_CHUNK_SIZE;
    parser->verbatim = llhttp->flags & F_CHUNKED ? 0 : UINT64_MAX;
    parser->step = PARSED_HEAD;
    return HPE_PAUSED;
}

static int on_chunk_size(llhttp_t *llhttp) {
    HttpParser *parser = llhttp->data;
    parser->verbatim = llhttp->content_length;
    parser->repair.next = parser->verbatim > 0 ? LINE_CHUNK_END : LINE_FIELD;
    return 0;
}

static int on_body(llhttp_t *llhttp, const char *data, size_t size) {
    HttpParser *parser = llhttp->data;
    if (size > 0) {
        parser->overhead = 0;
        parser->verbatim -= MIN(size, parser->verbatim);
        parser->body(parser->arg, data, size);
    }
    return 0;
}

static int on_end(llhttp_t *llhttp) {
    ((HttpParser *)llhttp->data)->step = PARSED_END;
    return HPE_PAUSED;
}

static void restart(HttpParser *parser) {
    static const llhttp_settings_t settings = {
        .on_url = on_target,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_header_value_complete = on_field,
        .on_headers_complete = on_head,
        .on_chunk_header = on_chunk_size,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    llhttp_init(&parser->llhttp, parser->responses ? HTTP_RESPONSE : HTTP_REQUEST, &settings);
    parser->llhttp.data = parser;
    parser->overhead = parser->verbatim = 0;
    parser->in_body = parser->has_no_body = parser->until_eof = false;
    http_head_clear(&parser->head);
    repair_clear(&parser->repair);
    buf_clear(&parser->method);
    buf_clear(&parser->target);
    buf_clear(&parser->name);
    buf_clear(&parser->value);
}

HttpParser *http_parser_new(bool responses, HttpBodyFunction *body, void *arg) {
    HttpParser *parser = NEW(HttpParser);
    *parser = (HttpParser){.responses = responses, .body = body, .arg = arg};
    restart(parser);
    return parser;
}

void http_parser_free(HttpParser *parser) {
    if (!parser)
        return;
    restart(parser);
    http_head_clear(&parser->trailers);
    free(parser);
}

void http_parser_expect(HttpParser *parser, const char *method) {
    parser->expects_head = streq(method, "HEAD");
    parser->expects_connect = streq(method, "CONNECT");
}

/* Returns how many bytes llhttp took before it paused or ran out. */
static ssize_t execute(HttpParser *parser, const char *data, size_t size, Error *error) {
    llhttp_errno_t outcome = llhttp_execute(&parser->llhttp, data, size);
    if (parser->error.code)
        return fail(error, parser->error.code, "%s", parser->error.message);
    if (outcome == HPE_OK)
        return (ssize_t)size;
    if (outcome != HPE_PAUSED)
        return fail(error, EPROTO, "malformed HTTP: %s", llhttp_get_error_reason(&parser->llhttp));
    return llhttp_get_error_pos(&parser->llhttp) - data;
}

/* Capitals only, so that no server can take "head" or "connect" for the method that we do not. Of
 * all methods llhttp reads only CONNECT's request differently, so GET stands in for the others. */
static ssize_t take_method_byte(HttpParser *parser, char byte, Error *error) {
    size_t size = buf_size(&parser->method);
    if (size == 0 && (byte == '\r' || byte == '\n'))
        return 1;
    if (size < HTTP_METHOD_MAX && ((byte >= 'A' && byte <= 'Z') || (byte == '-' && size > 0))) {
        put_u8(&parser->method, byte);
        return 1;
    }
    if (size == 0 || byte != ' ')
        return fail(error, EPROTO, "malformed HTTP: a method is 1 to %d capitals and hyphens",
                    HTTP_METHOD_MAX);
    parser->head.method = buf_take(&parser->method);
    const char *known = streq(parser->head.method, "CONNECT") ? "CONNECT " : "GET ";
    TRY(execute(parser, known, strlen(known), error));
    return 1;
}

static ssize_t take_response_line(HttpParser *parser, const char *data, size_t size, Error *error) {
    cleanup_buf Buf mended = {0};
    ssize_t taken = repair_feed(&parser->repair, data, size, &mended, error);
    if (taken >= 0 && buf_size(&mended) > 0)
        TRY(execute(parser, buf_data(&mended), buf_size(&mended), error));
    return taken;
}

static ssize_t take_some(HttpParser *parser, const char *data, size_t size, Error *error) {
    if (parser->responses && parser->verbatim == 0)
        return take_response_line(parser, data, size, error);
    if (parser->responses)
        return execute(parser, data, MIN(size, parser->verbatim), error);
    if (!parser->in_body && !parser->head.method)
        return take_method_byte(parser, *data, error);
    return execute(parser, data, size, error);
}

int http_parser_feed(HttpParser *parser, const void *data, size_t size, size_t *used,
                     Error *error) {
    *used = 0;
    if (parser->in_body && parser->has_no_body) {
        restart(parser);
        return PARSED_END;
    }
    if (size == 0)
        return PARSED_ALL;
    if (parser->overhead >= HTTP_HEAD_MAX)
        return fail(error, EMSGSIZE, "more than %d KiB of headers", (int)(HTTP_HEAD_MAX / KIB));
    size = MIN(size, HTTP_HEAD_MAX - parser->overhead);
    parser->overhead += size;
    parser->step = PARSED_ALL;
    while (*used < size && parser->step == PARSED_ALL) {
        ssize_t taken = take_some(parser, (const char *)data + *used, size - *used, error);
        TRY(taken);
        *used += (size_t)taken;
    }
    if (parser->step == PARSED_ALL)
        return PARSED_ALL;
    parser->overhead = 0;
    if (parser->step == PARSED_END)
        restart(parser);
    else
        llhttp_resume(&parser->llhttp);
    return parser->step;
}

HttpHead *http_parser_trailers(HttpParser *parser) {
    return &parser->trailers;
}

void http_parser_take_head(HttpParser *parser, HttpHead *out) {
    http_head_clear(out);
    *out = parser->head;
    parser->head = (HttpHead){0};
}

bool http_parser_ends_at_eof(const HttpParser *parser) {
    return parser->in_body && parser->until_eof;
}
