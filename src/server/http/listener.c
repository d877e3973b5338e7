/* Connections are kept in the order of their last request. When there are too many, the longest
 * unused makes room, so that holding connections open shuts nobody out. */
#include "server/http/listener.h"

#include <netdb.h>
#include <netinet/tcp.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "server/core/log.h"

#define ACCEPTS_PER_TURN 32
#define KEEPALIVE_S 60 /* a client that is gone must not hold its sandbox for hours */

typedef struct ClientConnection {
    Client client;
    Listener *listener;
    TAILQ_ENTRY(ClientConnection) link;
} ClientConnection;

struct Listener {
    Service *service;
    const ApiList *apis;
    Address address;
    int fd;
    struct event *incoming, *retry;
    TAILQ_HEAD(, ClientConnection) connections;
};

static void connection_free(ClientConnection *connection) {
    if (connection->client.call)
        call_drop(connection->client.call);
    http_conn_free(connection->client.conn);
    TAILQ_REMOVE(&connection->listener->connections, connection, link);
    connection->listener->service->connection_count--;
    free(connection);
}

static void on_leave(Client *client) {
    connection_free((ClientConnection *)client);
}

static void on_head(void *arg, HttpHead *head) {
    ClientConnection *connection = arg;
    Listener *listener = connection->listener;
    TAILQ_REMOVE(&listener->connections, connection, link);
    TAILQ_INSERT_TAIL(&listener->connections, connection, link);
    connection->client.call = call_new(listener->service, &connection->client, head);
    router_begin(connection->client.call, listener->apis, &listener->address);
}

static void on_body(void *arg, const void *data, size_t size) {
    ClientConnection *connection = arg;
    if (connection->client.call)
        router_body(connection->client.call, data, size);
}

static void on_end(void *arg) {
    ClientConnection *connection = arg;
    if (connection->client.call)
        router_end(connection->client.call);
}

static void on_writable(void *arg) {
    ClientConnection *connection = arg;
    if (connection->client.call)
        call_writable(connection->client.call);
}

static void on_refuse(void *arg, int status, const Error *why) {
    ClientConnection *connection = arg;
    if (!connection->client.call)
        connection->client.call =
            call_new(connection->listener->service, &connection->client, &(HttpHead){0});
    router_malformed(connection->client.call, connection->listener->apis, status, why);
}

static void on_closed(void *arg, const Error *why) {
    connection_free(arg);
}

static bool make_room(Listener *listener) {
    ClientConnection *connection;
    TAILQ_FOREACH (connection, &listener->connections, link) {
        if (!connection->client.call) {
            connection_free(connection);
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

static void add_connection(Listener *listener, int fd, const struct sockaddr *peer,
                           socklen_t size) {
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
    ClientConnection *connection = NEW(ClientConnection);
    connection->listener = listener;
    connection->client.leave = on_leave;
    if (peer->sa_family == AF_UNIX) {
        strcpy(connection->client.peer,
               "unix"); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy) */
    } else {
        getnameinfo(peer, size, connection->client.peer, sizeof connection->client.peer, NULL, 0,
                    NI_NUMERICHOST);
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
        setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_S}, sizeof(int));
    }
    connection->client.conn =
        http_conn_new(bufferevent_socket_new(service->base, fd, BEV_OPT_CLOSE_ON_FREE), &options,
                      &handler, connection);
    TAILQ_INSERT_TAIL(&listener->connections, connection, link);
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
        if (service->connection_count < service->config->limits.connections || make_room(listener))
            add_connection(listener, fd, (struct sockaddr *)&peer, size);
        else
            turn_away(fd);
    }
}

static void on_retry(evutil_socket_t fd, short what, void *arg) {
    listener_start(arg);
}

int listener_open(Service *service, const ApiList *apis, Address *address, Listener **out,
                  Error *error) {
    int fd = address_listen(address, error);
    TRY(fd);
    Listener *listener = *out = NEW(Listener);
    *listener = (Listener){
        .service = service,
        .apis = apis,
        .address = *address,
        .fd = fd,
        .incoming = xevent_new(service->base, fd, EV_READ | EV_PERSIST, on_incoming, listener),
        .retry = timer_new(service->base, on_retry, listener),
    };
    TAILQ_INIT(&listener->connections);
    return 0;
}

void listener_start(Listener *listener) {
    event_add(listener->incoming, NULL);
}

void listener_finish(Listener *listener) {
    ClientConnection *connection;
    event_del(listener->incoming);
    event_del(listener->retry);
    if (listener->fd >= 0)
        address_unlink(&listener->address);
    close_fd(&listener->fd);
    TAILQ_FOREACH (connection, &listener->connections, link)
        http_conn_finish(connection->client.conn);
}

void listener_free(Listener *listener) {
    if (!listener)
        return;
    listener_finish(listener);
    while (!TAILQ_EMPTY(&listener->connections))
        connection_free(TAILQ_FIRST(&listener->connections));
    event_free(listener->incoming);
    event_free(listener->retry);
    free(listener);
}
