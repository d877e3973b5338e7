/* Connections are kept in the order of their last request. When there are too many, the longest
 * unused makes room, so that holding connections open shuts nobody out. */
#include "server/http/client.h"

#include <netdb.h>
#include <netinet/tcp.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "server/core/log.h"
#include "server/http/router.h"

#define ACCEPTS_PER_TURN 32

struct Listener {
    Service *service;
    Address address;
    int fd;
    struct event *incoming, *retry;
    TAILQ_HEAD(, Client) clients;
};

static void client_free(Client *client) {
    if (client->call)
        call_drop(client->call);
    http_conn_free(client->conn);
    TAILQ_REMOVE(&client->listener->clients, client, link);
    client->listener->service->connection_count--;
    free(client);
}

static void on_head(void *arg, HttpHead *head) {
    Client *client = arg;
    Listener *listener = client->listener;
    TAILQ_REMOVE(&listener->clients, client, link);
    TAILQ_INSERT_TAIL(&listener->clients, client, link);
    client->call = call_new(listener->service, client, head);
    router_begin(client->call, &listener->address);
}

static void on_body(void *arg, const void *data, size_t size) {
    Client *client = arg;
    if (client->call)
        router_body(client->call, data, size);
}

static void on_end(void *arg) {
    Client *client = arg;
    if (client->call)
        router_end(client->call);
}

static void on_writable(void *arg) {
    Client *client = arg;
    if (client->call)
        call_writable(client->call);
}

static void on_refuse(void *arg, int status, const Error *why) {
    Client *client = arg;
    if (!client->call)
        client->call = call_new(client->listener->service, client, &(HttpHead){0});
    router_malformed(client->call, status, why);
}

static void on_closed(void *arg, const Error *why) {
    client_free(arg);
}

static bool make_room(Listener *listener) {
    Client *client;
    TAILQ_FOREACH (client, &listener->clients, link) {
        if (!client->call) {
            client_free(client);
            return true;
        }
    }
    return false;
}

static void turn_away(int fd) {
    static const char body[] =
        "{\"code\":\"overloaded\",\"detail\":\"all of the server's \\\"connections\\\" are busy\"}";
    cleanup_head HttpHead head = {.status = 429, .length = strlen(body), .close = true};
    cleanup_buf Buf text = {0};
    http_add(&head, "Content-Type", "application/json");
    http_add(&head, "Retry-After", "1");
    http_head_write(&text, &head);
    buf_add_text(&text, body);
    send(fd, buf_data(&text), buf_size(&text), MSG_NOSIGNAL);
    close(fd);
}

static void add_client(Listener *listener, int fd, const struct sockaddr *peer, socklen_t size) {
    static const HttpHandler handler = {on_head,     on_body,   on_end,
                                        on_writable, on_refuse, .closed = on_closed};
    Service *service = listener->service;
    unsigned patience_ms = service->config->client_timeout_s * 1000;
    HttpOptions options = {
        .role = HTTP_SERVER,
        /* Longer than clients and load balancers keep a connection, so that they close first. */
        .idle_ms = 4 * patience_ms,
        .head_ms = patience_ms,
        .body_ms = patience_ms,
        .write_ms = patience_ms,
        .paced = true,
        .plain_socket = true,
    };
    Client *client = NEW(Client);
    client->listener = listener;
    if (peer->sa_family == AF_UNIX) {
        strcpy(client->peer, "unix"); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy) */
    } else {
        getnameinfo(peer, size, client->peer, sizeof client->peer, NULL, 0, NI_NUMERICHOST);
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    }
    client->conn = http_conn_new(bufferevent_socket_new(service->base, fd, BEV_OPT_CLOSE_ON_FREE),
                                 &options, &handler, client);
    TAILQ_INSERT_TAIL(&listener->clients, client, link);
    service->connection_count++;
}

static void on_incoming(evutil_socket_t socket, short what, void *arg) {
    Listener *listener = arg;
    const Service *service = listener->service;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct sockaddr_storage peer = {0};
        socklen_t size = sizeof peer;
        int fd = accept4(socket, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)) {
            /* The socket stays readable, so without a pause the loop would spin. */
            log_message("error", "cannot accept a connection: %s", strerror(errno));
            make_room(listener);
            event_del(listener->incoming);
            event_add(listener->retry, &(struct timeval){.tv_usec = 100000});
        }
        if (fd < 0)
            return;
        if (service->connection_count < service->config->connections || make_room(listener))
            add_client(listener, fd, (struct sockaddr *)&peer, size);
        else
            turn_away(fd);
    }
}

static void on_retry(evutil_socket_t fd, short what, void *arg) {
    listener_start(arg);
}

int listener_open(Service *service, Address *address, Listener **out, Error *error) {
    int fd = address_listen(address, error);
    TRY(fd);
    Listener *listener = *out = NEW(Listener);
    *listener = (Listener){
        .service = service,
        .address = *address,
        .fd = fd,
        .incoming = xevent_new(service->base, fd, EV_READ | EV_PERSIST, on_incoming, listener),
        .retry = timer_new(service->base, on_retry, listener),
    };
    TAILQ_INIT(&listener->clients);
    return 0;
}

void listener_start(Listener *listener) {
    event_add(listener->incoming, NULL);
}

void listener_finish(Listener *listener) {
    Client *client;
    event_del(listener->incoming);
    event_del(listener->retry);
    if (listener->fd >= 0)
        address_unlink(&listener->address);
    close_fd(&listener->fd);
    TAILQ_FOREACH (client, &listener->clients, link)
        http_conn_finish(client->conn);
}

void listener_free(Listener *listener) {
    if (!listener)
        return;
    listener_finish(listener);
    while (!TAILQ_EMPTY(&listener->clients))
        client_free(TAILQ_FIRST(&listener->clients));
    event_free(listener->incoming);
    event_free(listener->retry);
    free(listener);
}
