/* The sending half of a connection: frames a body as its head promised. */
#include "http/state.h"

/* A request's unread body of up to this size is skipped, so that the connection can stay. */
#define SKIPPED_BODY_MAX ((int64_t)(64 * KIB))

static void fit_to_request(HttpConn *conn, HttpHead *response) {
    const HttpHead *request = &conn->head;
    bool never_has_body = response->upgrade || response->status == 204;
    conn->drops_body = never_has_body || response->status == 304 ||
                       (request->method && streq(request->method, "HEAD"));
    if (never_has_body)
        response->length = HTTP_NO_BODY;
    else if (response->length == HTTP_NO_BODY && !conn->drops_body)
        response->length = 0;
    if (conn->in != PHASE_DONE)
        conn->last |= conn->owes_continue || request->length == HTTP_STREAMED ||
                      request->length > SKIPPED_BODY_MAX;
    conn->owes_continue = false;
    response->is_1_0 = request->is_1_0;
}

void http_send_head(HttpConn *conn, const HttpHead *head) {
    if (conn->life != LIFE_OPEN || conn->out != PHASE_NONE)
        return;
    HttpHead sent = *head;
    sent.is_1_0 = false;
    if (conn->options.role == HTTP_SERVER)
        fit_to_request(conn, &sent);
    else
        http_parser_expect(conn->parser, head->method);
    sent.close = conn->last |= head->close;
    conn->chunked = sent.length == HTTP_STREAMED && !sent.is_1_0;
    conn->unsent = sent.length == HTTP_NO_BODY ? 0 : sent.length;
    conn->out = PHASE_BODY;
    cleanup_buf Buf text = {0};
    http_head_write(&text, &sent);
    bufferevent_write(conn->socket, buf_data(&text), buf_size(&text));
    http_conn_wake(conn);
}

static void break_off(HttpConn *conn) {
    error_set(&conn->why, EPROTO, "a body did not have the length that its head gave");
    http_conn_finish(conn);
}

void http_send_body(HttpConn *conn, const void *data, size_t size) {
    if (conn->life != LIFE_OPEN || conn->out != PHASE_BODY || conn->drops_body || size == 0)
        return;
    if (conn->unsent >= 0 && size > (uint64_t)conn->unsent) {
        break_off(conn);
        return;
    }
    struct evbuffer *output = bufferevent_get_output(conn->socket);
    if (conn->unsent >= 0)
        conn->unsent -= size;
    if (conn->chunked)
        evbuffer_add_printf(output, "%zx\r\n", size);
    evbuffer_add(output, data, size);
    if (conn->chunked)
        evbuffer_add(output, "\r\n", 2);
}

void http_send_end(HttpConn *conn) {
    http_send_trailers(conn, NULL);
}

void http_send_trailers(HttpConn *conn, const HttpHead *trailers) {
    if (conn->life != LIFE_OPEN || conn->out != PHASE_BODY)
        return;
    if (conn->unsent > 0 && !conn->drops_body) {
        break_off(conn);
        return;
    }
    if (conn->chunked && !conn->drops_body) {
        cleanup_buf Buf text = {0};
        http_last_chunk_write(&text, trailers);
        bufferevent_write(conn->socket, buf_data(&text), buf_size(&text));
    }
    conn->out = PHASE_DONE;
    conn->wants_writable = false;
    if (conn->options.role == HTTP_SERVER)
        conn->paused = false;
    http_conn_wake(conn);
}

bool http_has_room(HttpConn *conn) {
    bool room = evbuffer_get_length(bufferevent_get_output(conn->socket)) < HTTP_BUFFER_SIZE;
    conn->wants_writable |= !room;
    return room;
}

void http_respond(HttpConn *conn, int status, const char *content_type, const void *body,
                  size_t size) {
    cleanup_head HttpHead head = {.status = status, .length = size};
    if (content_type)
        http_add(&head, "Content-Type", content_type);
    http_send_head(conn, &head);
    http_send_body(conn, body, size);
    http_send_end(conn);
}
