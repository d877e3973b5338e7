/* The client's first bytes choose what a connection becomes:
 *
 *   TLS     its SNI must be the name connected to. Then a tunnel; or, for a host with a credential
 *           or an HTTP rule, TLS ends here and the requests go to a Forward.
 *   HTTP    a Forward, which holds each request's Host to that name.
 *   other   a tunnel; but on ports 80 and 443, where one address serves many sites, and for a host
 *           whose requests must be read, it is taken for HTTP, and so refused.
 *
 * In protocols such as SMTP and MySQL the server speaks first. So where a tunnel is possible and
 * the client is silent the server is dialled anyway, and whichever speaks first decides. */
#include "proxy/connection.h"

#include <event2/buffer.h>
#include <poll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "proxy/forward.h"
#include "proxy/sniff.h"
#include "proxy/splice.h"

#define SILENCE_MS 20
/* How long the start of a line may wait for the rest that would show it to be HTTP. */
#define UNFINISHED_LINE_MS 1000

typedef struct Connection {
    LIST_ENTRY(Connection) link;
    ProxySession *session;
    int fd; /* of the client's socket, whoever holds that now */
    Endpoint to;
    bool inspected, web_only;
    bool waited; /* the client has sent all that it is going to for now */

    /* Until it becomes a tunnel or a Forward. */
    struct bufferevent *client;
    Dialled server;
    struct event *timer;
    ProxyRequest *pending;
    Forward *forward;
    Splice *splice;
} Connection;

static void connection_free(void *arg) {
    Connection *connection = arg;
    proxy_request_cancel(connection->pending);
    forward_free(connection->forward);
    splice_free(connection->splice);
    socket_free(connection->client);
    socket_free(connection->server.socket);
    event_free(connection->timer);
    LIST_REMOVE(connection, link);
    connection->session->connection_count--;
    free(connection);
}

void connections_close_all(ProxySession *session) {
    for (Connection *at = LIST_FIRST(&session->connections), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        connection_free(at);
    }
}

static void give_up(Connection *connection, NetOutcome outcome, const char *reason) {
    report_attempt(connection->session, &(Attempt){.to = connection->to}, outcome, reason);
    connection_free(connection);
}

static void watch(Connection *connection, struct bufferevent *client, const Endpoint *to);

static void on_connected(void *arg, struct bufferevent *client, const Endpoint *to,
                         const Dialled *server) {
    Connection *connection = arg;
    forward_free(TAKE(connection->forward));
    connection->server = *server;
    watch(connection, client, to);
}

static void on_upgraded(void *arg, struct bufferevent *client, struct bufferevent *server,
                        Mask *mask) {
    Connection *connection = arg;
    connection->splice = splice_new(client, server, mask, connection_free, connection);
    forward_free(TAKE(connection->forward));
}

static void become_forward(Connection *connection, const Origin *origin) {
    static const ForwardHandler handler = {connection_free, on_connected, on_upgraded};
    event_del(connection->timer);
    connection->fd = bufferevent_getfd(connection->client);
    connection->forward = forward_new(connection->session, TAKE(connection->client), origin,
                                      &connection->server, &handler, connection);
    connection->server.socket = NULL;
}

static void examine(Connection *connection);

static void on_progress(struct bufferevent *socket, void *arg) {
    examine(arg);
}

static void on_server_event(struct bufferevent *socket, short what, void *arg) {
    connection_free(arg);
}

static void watch_server(Connection *connection) {
    bufferevent_setcb(connection->server.socket, on_progress, NULL, on_server_event, connection);
    bufferevent_enable(connection->server.socket, EV_READ);
}

static void on_cleared(void *arg, Clearance *clearance, const Error *why) {
    Connection *connection = arg;
    connection->pending = NULL;
    if (why) {
        connection_free(connection);
        return;
    }
    connection->server = clearance->dialled;
    clearance->dialled.socket = NULL;
    watch_server(connection);
    examine(connection);
}

static void dial(Connection *connection) {
    connection->pending = proxy_request_start(connection->session, &(Attempt){.to = connection->to},
                                              NULL, on_cleared, connection);
}

static void become_tunnel(Connection *connection) {
    if (!connection->server.socket) {
        dial(connection);
        return;
    }
    event_del(connection->timer);
    connection->splice = splice_new(TAKE(connection->client), TAKE(connection->server.socket), NULL,
                                    connection_free, connection);
}

static void terminate_tls(Connection *connection) {
    Authority *authority = connection->session->authority;
    Error error = {ENOKEY, "this sandbox was started without a CA for the proxy"};
    SSL *ssl;
    if (!authority || authority_serve(authority, connection->to.host, &ssl, &error) < 0 ||
        tls_accept(&connection->client, ssl, &error) < 0)
        give_up(connection, NET_FAILED, error.message);
    else
        become_forward(connection, &(Origin){.to = connection->to, .tls = true});
}

static void on_hello(Connection *connection, const char *server_name) {
    struct in6_addr address;
    const char *host = connection->to.host;
    if (!streq(server_name, host) && (server_name[0] || !address_parse(host, &address))) {
        cleanup_free char *reason =
            xasprintf("A TLS connection to %s named %s as its server (SNI). The two must match.",
                      host, server_name[0] ? server_name : "nothing");
        give_up(connection, NET_DENIED, reason);
    } else if (connection->inspected) {
        terminate_tls(connection);
    } else {
        become_tunnel(connection);
    }
}

static void wait_ms(Connection *connection, double ms) {
    struct timeval time = timeval_of_ms(ms);
    event_add(connection->timer, &time);
}

static void examine(Connection *connection) {
    struct evbuffer *input = bufferevent_get_input(connection->client);
    size_t size = evbuffer_get_length(input);
    if (size >= SNIFF_MAX)
        bufferevent_disable(connection->client, EV_READ);
    struct bufferevent *server = connection->server.socket;
    bool server_spoke = server && evbuffer_get_length(bufferevent_get_input(server)) > 0;
    if (server_spoke)
        bufferevent_disable(server, EV_READ);
    /* The answer to CONNECT must have left before anything else is written. */
    if (connection->pending || evbuffer_get_length(bufferevent_get_output(connection->client)) > 0)
        return;

    char server_name[HOST_SIZE];
    const uint8_t *bytes = evbuffer_pullup(input, -1);
    Sniffed sniffed = sniff_protocol(bytes, size, server_name);
    if (sniffed == SNIFF_INCOMPLETE && !connection->web_only &&
        (server_spoke || (connection->waited && !sniff_may_be_tls(bytes, size))))
        sniffed = SNIFF_OTHER;

    if (sniffed == SNIFF_TLS)
        on_hello(connection, server_name);
    else if (sniffed == SNIFF_BAD_TLS)
        give_up(connection, NET_DENIED, "A malformed TLS hello was refused.");
    else if (sniffed == SNIFF_HTTP || (sniffed == SNIFF_OTHER && connection->web_only))
        become_forward(connection, &(Origin){.to = connection->to});
    else if (sniffed == SNIFF_OTHER)
        become_tunnel(connection);
    else if (server_spoke || connection->waited)
        connection_free(connection);
    else if (size > 0 && !connection->web_only && !sniff_may_be_tls(bytes, size))
        wait_ms(connection, UNFINISHED_LINE_MS);
}

static void on_timer(evutil_socket_t fd, short what, void *arg) {
    Connection *connection = arg;
    struct evbuffer *input = bufferevent_get_input(connection->client);
    size_t size = evbuffer_get_length(input);
    if (size > 0 && !sniff_may_be_tls(evbuffer_pullup(input, -1), size)) {
        connection->waited = true;
        examine(connection);
    } else if (!connection->pending && !connection->server.socket) {
        dial(connection);
    }
}

static void on_client_event(struct bufferevent *socket, short what, void *arg) {
    Connection *connection = arg;
    connection->waited = true;
    if (what & BEV_EVENT_EOF)
        examine(connection);
    else
        connection_free(connection);
}

static void watch(Connection *connection, struct bufferevent *client, const Endpoint *to) {
    Decision decision;
    network_decide(&connection->session->config.network, &(Attempt){.to = *to}, &decision);
    connection->client = client;
    connection->to = *to;
    connection->inspected = decision.inspect;
    connection->web_only = decision.inspect || to->port == PORT_HTTP || to->port == PORT_HTTPS;
    bufferevent_setcb(client, on_progress, on_progress, on_client_event, connection);
    bufferevent_enable(client, EV_READ | EV_WRITE);
    if (connection->server.socket)
        watch_server(connection);
    else if (!connection->web_only)
        wait_ms(connection, SILENCE_MS);
}

/* The engine bounds the connections that it relays. One that it has dropped may linger here,
 * waiting for its server, and those must not add up. */
static bool make_room(ProxySession *session) {
    size_t most = 2 * session->config.network.connections;
    for (Connection *at = LIST_FIRST(&session->connections), *next;
         at && session->connection_count >= most; at = next) {
        next = LIST_NEXT(at, link);
        struct pollfd client = {.fd = at->fd};
        if (poll(&client, 1, 0) == 1)
            connection_free(at);
    }
    return session->connection_count < most;
}

void connection_start(ProxySession *session, int fd, const Endpoint *to) {
    if (!make_room(session)) {
        close(fd);
        return;
    }
    struct event_base *base = session->proxy->base;
    Connection *connection = NEW(Connection);
    *connection = (Connection){
        .session = session,
        .fd = fd,
        .client = socket_new(base, fd),
        .timer = evtimer_new(base, on_timer, connection),
    };
    if (!connection->timer)
        abort();
    LIST_INSERT_HEAD(&session->connections, connection, link);
    session->connection_count++;
    if (streq(to->host, EXPLICIT_PROXY_HOST) && to->port == EXPLICIT_PROXY_PORT)
        become_forward(connection, &(Origin){.is_explicit = true, .to = *to});
    else
        watch(connection, connection->client, to);
}
