/* Two HTTP connections back to back. Heads are parsed and written afresh, so the server cannot read
 * a request in another way than the proxy did; bodies pass untouched, each side paused while the
 * other is full. Redirects are the client's to follow, and come back here as new requests. */
#include "proxy/forward.h"

#include "base/alloc.h"
#include "http/conn.h"

#define CLIENT_HEAD_MS 60000
#define SERVER_IDLE_MS 60000
/* A client that has given up looks like one that has only finished sending. */
#define SERVER_SILENCE_MS (60 * 60000)

struct Forward {
    ProxySession *session;
    Origin origin;
    const ForwardHandler *handler;
    void *arg;
    HttpConn *client;

    HttpConn *server; /* kept between requests */
    Attempt server_for;
    Dialled dialled;
    bool reused;

    HttpHead request;
    Attempt attempt; /* points into `request` */
    ProxyRequest *pending;
    Mask mask;
    bool sent, responding;
};

static void drop_server(Forward *forward) {
    http_conn_free(TAKE(forward->server));
    forward->sent = forward->responding = false;
}

void forward_free(Forward *forward) {
    if (!forward)
        return;
    proxy_request_cancel(forward->pending);
    drop_server(forward);
    http_conn_free(forward->client);
    http_head_clear(&forward->request);
    mask_clear(&forward->mask);
    free(forward);
}

static void answer(Forward *forward, int status, const char *reason) {
    cleanup_free char *body = xasprintf("hutch: %s\n", reason);
    mask_in_place(&forward->mask, body, strlen(body));
    http_respond(forward->client, status, "text/plain; charset=utf-8", body, strlen(body));
}

static void fail_exchange(Forward *forward, const char *reason) {
    report_attempt(forward->session, &forward->attempt, NET_FAILED, reason);
    answer(forward, 502, reason);
    drop_server(forward);
}

/* Why the response must not reach the sandbox, or NULL. */
static const char *objection_to(const Forward *forward, const HttpHead *response) {
    bool has_body = response->length > 0 || response->length == HTTP_STREAMED;
    if (response->upgrade &&
        !(forward->request.upgrade && http_has_token(response, "Upgrade", "websocket")))
        return "the server switched to a protocol that was not asked for";
    if (response->status == 407 && forward->dialled.is_proxy)
        return "the proxy of network.proxy answered 407 Proxy Authentication Required";
    if (mask_is_active(&forward->mask) &&
        ((http_is_encoded(response) && has_body && !streq(forward->request.method, "HEAD")) ||
         http_get(response, "Sec-WebSocket-Extensions")))
        return "the server compressed its reply though asked not to, so the credential could not "
               "be masked in it";
    return NULL;
}

static void prepare_for_sandbox(const Forward *forward, HttpHead *head) {
    http_remove_hop_fields(head);
    for (size_t i = 0; i < head->field_count; i++) {
        HttpField *field = &head->fields[i];
        mask_in_place(&forward->mask, field->name, strlen(field->name));
        mask_in_place(&forward->mask, field->value, strlen(field->value));
    }
}

static void on_response_head(void *arg, HttpHead *received) {
    Forward *forward = arg;
    const char *objection = objection_to(forward, received);
    if (objection) {
        fail_exchange(forward, objection);
        return;
    }
    cleanup_head HttpHead response = {0};
    http_head_copy(&response, received);
    response.close = false;
    prepare_for_sandbox(forward, &response);
    forward->responding = true;
    http_send_head(forward->client, &response);
    if (response.upgrade) {
        struct bufferevent *client = http_conn_detach(TAKE(forward->client));
        forward->handler->upgraded(forward->arg, client, http_conn_detach(TAKE(forward->server)),
                                   &forward->mask);
    }
}

static void on_response_body(void *arg, const void *data, size_t size) {
    Forward *forward = arg;
    cleanup_buf Buf masked = {0};
    if (mask_is_active(&forward->mask)) {
        mask_feed(&forward->mask, data, size, &masked);
        data = buf_data(&masked);
        size = buf_size(&masked);
    }
    http_send_body(forward->client, data, size);
    if (!http_has_room(forward->client))
        http_pause(forward->server, true);
}

static void on_response_end(void *arg) {
    Forward *forward = arg;
    cleanup_buf Buf rest = {0};
    mask_finish(&forward->mask, &rest);
    http_send_body(forward->client, buf_data(&rest), buf_size(&rest));
    HttpHead *trailers = http_conn_trailers(forward->server);
    prepare_for_sandbox(forward, trailers);
    http_send_trailers(forward->client, trailers);
    mask_clear(&forward->mask);
    forward->sent = forward->responding = false;
    forward->reused = true;
}

static void on_server_writable(void *arg) {
    Forward *forward = arg;
    if (forward->sent)
        http_pause(forward->client, false);
}

static void on_server_closed(void *arg, const Error *why) {
    Forward *forward = arg;
    bool malformed = why && why->code == EPROTO;
    if (forward->sent && !forward->responding && (!forward->reused || malformed)) {
        cleanup_free char *reason =
            xasprintf("the server gave no answer: %s", why ? why->message : "it hung up");
        fail_exchange(forward, reason);
        return;
    }
    if (forward->responding && malformed) {
        cleanup_free char *reason = xasprintf("the reply was cut short: %s", why->message);
        report_attempt(forward->session, &forward->attempt, NET_FAILED, reason);
    }
    /* The client then sees what it would have seen of the server: a body cut short, or a kept
     * connection that had gone stale, which it knows whether to try again. */
    if (forward->sent)
        http_conn_finish(forward->client);
    drop_server(forward);
}

static void adopt_server(Forward *forward, const Dialled *dialled, const Attempt *attempt) {
    static const HttpHandler handler = {
        .head = on_response_head,
        .body = on_response_body,
        .end = on_response_end,
        .writable = on_server_writable,
        .closed = on_server_closed,
    };
    HttpOptions options = {
        .role = HTTP_CLIENT,
        .idle_ms = SERVER_IDLE_MS,
        .head_ms = SERVER_SILENCE_MS,
        .body_ms = SERVER_SILENCE_MS,
        .plain_socket = socket_is_plain(dialled->socket),
    };
    forward->server = http_conn_new(dialled->socket, &options, &handler, forward);
    forward->server_for = (Attempt){.to = attempt->to, .tls = attempt->tls};
    forward->dialled = *dialled;
    forward->dialled.socket = NULL;
    forward->reused = false;
}

static void address_to_upstream(Forward *forward, HttpHead *request) {
    char name[ENDPOINT_TEXT_SIZE];
    cleanup_free char *path = request->target;
    cleanup_free char *login = upstream_authorization(forward->session->config.network.proxy);
    request->target =
        xasprintf("http://%s%s", endpoint_format(&forward->attempt.to, PORT_HTTP, name),
                  path[0] == '/' ? path : "");
    if (!login)
        return;
    http_set(request, "Proxy-Authorization", login);
    /* A proxy may repeat the request, on its error page or in answer to TRACE. */
    mask_add(&forward->mask, strchr(login, ' ') + 1);
}

/* A server that expects no body may leave it unread, and then take it for the next request: one
 * that was never judged, and that could swallow the credential of the one after. */
static bool has_unexpected_body(const HttpHead *request) {
    return (request->length > 0 || request->length == HTTP_STREAMED) &&
           !streq(request->method, "POST") && !streq(request->method, "PUT") &&
           !streq(request->method, "PATCH");
}

static void send_request(Forward *forward, Clearance *clearance) {
    cleanup_head HttpHead request = {0};
    http_head_copy(&request, &forward->request);
    route_hold_to_decision(&request, &clearance->decision);
    route_set_fields(&request, &clearance->fields);
    forward->mask = clearance->mask;
    clearance->mask = (Mask){0};
    if (forward->dialled.is_proxy)
        address_to_upstream(forward, &request);
    if (mask_is_active(&forward->mask)) {
        http_set(&request, "Accept-Encoding", "identity");
        http_remove(&request, "Sec-WebSocket-Extensions");
    }
    request.close = has_unexpected_body(&request);
    http_send_head(forward->server, &request);
    forward->sent = true;
    http_pause(forward->client, false);
}

static void accept_connect(Forward *forward, Clearance *clearance) {
    Dialled server = clearance->dialled;
    Endpoint to = forward->attempt.to;
    clearance->dialled.socket = NULL;
    http_send_head(forward->client, &(HttpHead){.status = 200, .upgrade = true});
    forward->handler->connected(forward->arg, http_conn_detach(TAKE(forward->client)), &to,
                                &server);
}

static void start_request(Forward *forward);

static void on_cleared(void *arg, Clearance *clearance, const Error *why) {
    Forward *forward = arg;
    forward->pending = NULL;
    if (why) {
        answer(forward, why->kind == ERROR_DENIED ? 403 : 502, why->message);
        return;
    }
    if (!forward->attempt.method) {
        accept_connect(forward, clearance);
        return;
    }
    if (clearance->dialled.socket)
        adopt_server(forward, &clearance->dialled, &forward->attempt);
    clearance->dialled.socket = NULL;
    if (forward->server && http_conn_is_idle(forward->server))
        send_request(forward, clearance);
    else
        start_request(forward); /* the kept connection closed meanwhile */
}

static void start_request(Forward *forward) {
    const Attempt *attempt = &forward->attempt;
    if (forward->server && !(attempt->method && http_conn_is_idle(forward->server) &&
                             endpoint_equal(&forward->server_for.to, &attempt->to) &&
                             forward->server_for.tls == attempt->tls))
        drop_server(forward);
    forward->pending =
        proxy_request_start(forward->session, attempt,
                            forward->server ? forward->dialled.address : NULL, on_cleared, forward);
}

static void on_request_head(void *arg, HttpHead *received) {
    Forward *forward = arg;
    if (session_is_backlogged(forward->session)) {
        http_conn_finish(forward->client);
        return;
    }
    mask_clear(&forward->mask);
    http_head_clear(&forward->request);
    http_head_copy(&forward->request, received);
    Error error;
    if (route_request(&forward->origin, &forward->request, &forward->attempt, &error) < 0) {
        bool denied = error.kind == ERROR_DENIED;
        report_attempt(forward->session, &(Attempt){.to = forward->origin.to},
                       denied ? NET_DENIED : NET_FAILED, error.message);
        answer(forward, denied ? 403 : 400, error.message);
        return;
    }
    http_pause(forward->client, true);
    start_request(forward);
}

static void on_request_body(void *arg, const void *data, size_t size) {
    Forward *forward = arg;
    if (!forward->sent)
        return;
    http_send_body(forward->server, data, size);
    if (!http_has_room(forward->server))
        http_pause(forward->client, true);
}

static void on_request_end(void *arg) {
    Forward *forward = arg;
    if (!forward->sent)
        return;
    HttpHead *trailers = http_conn_trailers(forward->client);
    route_hold_trailers(trailers, &forward->session->config.network);
    http_send_trailers(forward->server, trailers);
}

static void on_client_writable(void *arg) {
    Forward *forward = arg;
    if (forward->server)
        http_pause(forward->server, false);
}

static void on_malformed(void *arg, int status, const Error *why) {
    Forward *forward = arg;
    char name[ENDPOINT_TEXT_SIZE];
    cleanup_free char *reason =
        xasprintf("%s takes only HTTP/1.1 or TLS from the sandbox (%s).",
                  endpoint_format(&forward->origin.to, 0, name), why->message);
    report_attempt(forward->session, &(Attempt){.to = forward->origin.to}, NET_DENIED, reason);
    answer(forward, status, reason);
    drop_server(forward);
}

static void on_client_flushed(void *arg) {
    socket_shut(http_conn_socket(((Forward *)arg)->client));
}

static void on_client_closed(void *arg, const Error *why) {
    Forward *forward = arg;
    forward->handler->ended(forward->arg);
}

Forward *forward_new(ProxySession *session, struct bufferevent *client, const Origin *origin,
                     const Dialled *server, const ForwardHandler *handler, void *arg) {
    static const HttpHandler client_handler = {
        .head = on_request_head,
        .body = on_request_body,
        .end = on_request_end,
        .writable = on_client_writable,
        .refuse = on_malformed,
        .flushed = on_client_flushed,
        .closed = on_client_closed,
    };
    HttpOptions options = {
        .role = HTTP_SERVER,
        .head_ms = CLIENT_HEAD_MS,
        .plain_socket = socket_is_plain(client),
        .half_close = socket_is_plain(client),
    };
    Forward *forward = NEW(Forward);
    *forward = (Forward){.session = session, .origin = *origin, .handler = handler, .arg = arg};
    forward->client = http_conn_new(client, &options, &client_handler, forward);
    if (server->socket)
        adopt_server(forward, server, &(Attempt){.to = origin->to});
    return forward;
}
