/* One HTTP/1.1 connection, as server or client, over any bufferevent. It carries one exchange at a
 * time and streams both bodies.
 *
 * Receiving: `head`, any number of `body`, `end`. http_pause() is the back-pressure.
 * Sending: http_send_head(), http_send_body() while http_has_room() and again at `writable`, then
 * http_send_end(), also for a message without a body.
 *
 * A server reads the next request once its response has ended. It answers "Expect: 100-continue"
 * when it first wants the body: after `head`, unless that paused or responded. If the response ends
 * before the request has, nothing more is heard of that request. A client skips 1xx responses other
 * than 101.
 *
 * No callback comes from inside an http_ call, and any callback may make any of them. */
#pragma once

#include <event2/bufferevent.h>

#include "http/parser.h"

/* About the most that is buffered each way, if the sender heeds http_has_room(). */
#define HTTP_BUFFER_SIZE (128 * KIB)

typedef struct HttpConn HttpConn;

typedef enum HttpRole { HTTP_SERVER, HTTP_CLIENT } HttpRole;

/* A time of 0 is no deadline. None runs while this end has paused, or owes a response. */
typedef struct HttpOptions {
    HttpRole role;
    unsigned idle_ms;  /* between exchanges */
    unsigned head_ms;  /* for a whole head: from a request's first byte, or the end of ours */
    unsigned body_ms;  /* without a byte of an unfinished body */
    unsigned write_ms; /* without the peer taking a byte */
    bool paced;        /* a trickle does not extend those two: see base/loop/pace.h */
    bool plain_socket; /* made by bufferevent_socket_new(): allows larger reads, and a half close */
    bool half_close;   /* a client that stops sending after a whole request has not gone */
} HttpOptions;

/* All but `head` and `closed` may be NULL. */
typedef struct HttpHandler {
    /* The head may be changed, and lasts until the next one or http_conn_free(). */
    void (*head)(void *arg, HttpHead *head);
    void (*body)(void *arg, const void *data, size_t size);
    void (*end)(void *arg);
    /* http_has_room() was false and no longer is. */
    void (*writable)(void *arg);
    /* A server's request is malformed or late, perhaps after its `head`, and no response has begun.
     * Send a whole one with `status`, or leave it to be sent as plain text. `closed` follows. */
    void (*refuse)(void *arg, int status, const Error *why);
    /* All has been sent and the connection is ending in order: the moment for SSL_shutdown(). */
    void (*flushed)(void *arg);
    /* The last callback; call http_conn_free() now or later. `why` is NULL for an orderly end, else
     * ECONNRESET (the peer left during an exchange), ETIMEDOUT, EPROTO or the socket's error. */
    void (*closed)(void *arg, const Error *why);
} HttpHandler;

/* Takes `socket`, which may still be connecting and may hold input already. */
HttpConn *http_conn_new(struct bufferevent *socket, const HttpOptions *options,
                        const HttpHandler *handler, void *arg);
/* Cuts the connection, dropping what is unsent. No callback follows. NULL is accepted. */
void http_conn_free(HttpConn *conn);
/* Sends what is queued and ends the connection; only `flushed` and `closed` follow. */
void http_conn_finish(HttpConn *conn);
/* After an `upgrade` head has been received, and by a server answered with http_send_head(): frees
 * `conn` and returns its socket with reading disabled and no callbacks, watermarks or timeouts.
 * What followed the head is in its input, and our own head may still be in its output. */
struct bufferevent *http_conn_detach(HttpConn *conn);
/* The same for a plain socket, as a descriptor. What was buffered each way is appended. */
int http_conn_take_socket(HttpConn *conn, Buf *unsent, Buf *unread);
struct bufferevent *http_conn_socket(HttpConn *conn);
/* During `end`: the fields that followed the body. They may be changed. */
HttpHead *http_conn_trailers(HttpConn *conn);
/* Whether it is open and between exchanges, so that a client may send another request. */
bool http_conn_is_idle(const HttpConn *conn);

/* At most HTTP_BUFFER_SIZE bytes of `body` follow a pause. A pause ends with its exchange. */
void http_pause(HttpConn *conn, bool paused);

/* For a body that is a conversation: what has come so far counts as keeping pace, however little.
 */
void http_forgive_pace(HttpConn *conn);

/* Once the connection is ending these do nothing. The body of a response to HEAD is dropped. A body
 * that is longer or shorter than `length` ends the connection, so that the peer can tell. */
void http_send_head(HttpConn *conn, const HttpHead *head);
void http_send_body(HttpConn *conn, const void *data, size_t size);
void http_send_end(HttpConn *conn);
/* In place of http_send_end(). Only a chunked body can carry the fields. */
void http_send_trailers(HttpConn *conn, const HttpHead *trailers);
bool http_has_room(HttpConn *conn);
/* A whole response. `content_type` may be NULL. */
void http_respond(HttpConn *conn, int status, const char *content_type, const void *body,
                  size_t size);
