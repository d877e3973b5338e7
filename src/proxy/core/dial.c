/* The addresses that are checked are the addresses that are dialled: a name is resolved once, so it
 * cannot answer one way for the check and another for the connection. An upstream proxy resolves
 * for itself, so it is given a name only if a rule chose that name; under `*` it is given the
 * address that was checked here. */
#include "proxy/core/dial.h"

#include <netinet/tcp.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/clock.h"
#include "http/conn.h"
#include "proxy/core/resolve.h"

#define DIAL_MS 30000
/* For an address that is not the last, since one family is often routed nowhere. */
#define ADDRESS_MS 3000

struct Dial {
    Proxy *proxy;
    uint32_t owner; /* of its lookups */
    DialSpec spec;
    DialDone *done;
    void *arg;
    struct event *start, *deadline, *connecting;
    Lookup *lookup;
    bool via_upstream;
    Endpoint beyond; /* what the upstream proxy is asked for */
    Addresses addresses;
    size_t tried;
    uint16_t port;
    int last_errno;
    HttpConn *upstream;
    Dialled dialled;
};

typedef union SocketAddress {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} SocketAddress;

static void stop_connecting(Dial *dial) {
    if (dial->connecting)
        event_free(TAKE(dial->connecting));
}

void dial_cancel(Dial *dial) {
    if (!dial)
        return;
    event_free(dial->start);
    event_free(dial->deadline);
    stop_connecting(dial);
    lookup_cancel(dial->lookup);
    http_conn_free(dial->upstream);
    socket_free(dial->dialled.socket);
    free(dial);
}

static void finish(Dial *dial, const Error *why) {
    Dial taken = *dial;
    if (why) {
        taken.dialled.socket = NULL;
    } else {
        bufferevent_setcb(dial->dialled.socket, NULL, NULL, NULL, NULL);
        dial->dialled.socket = NULL;
    }
    dial_cancel(dial);
    taken.done(taken.arg, &taken.dialled, why);
}

static void give_up(Dial *dial, int code, const char *what, const char *cause) {
    Error why;
    char name[ENDPOINT_TEXT_SIZE];
    error_set(&why, code, "%s %s%s: %s", what, endpoint_format(&dial->spec.to, 0, name),
              dial->via_upstream ? " through network.proxy" : "", cause);
    finish(dial, &why);
}

static void on_handshake(struct bufferevent *socket, short what, void *arg) {
    if (what & BEV_EVENT_CONNECTED)
        finish(arg, NULL);
    else
        give_up(arg, EPROTO, "cannot set up verified TLS with", tls_failure(socket));
}

static void secure(Dial *dial) {
    Error error;
    if (!dial->spec.tls)
        finish(dial, NULL);
    else if (tls_connect(&dial->dialled.socket, dial->spec.tls, dial->spec.to.host, &error) < 0)
        finish(dial, &error);
    else
        bufferevent_setcb(dial->dialled.socket, NULL, NULL, on_handshake, dial);
}

char *upstream_authorization(const char *url) {
    Endpoint endpoint;
    cleanup_free char *login = NULL;
    if (upstream_proxy_parse(url, &endpoint, &login, NULL) < 0 || !login)
        return NULL;
    Buf value = {0};
    buf_add_text(&value, "Basic ");
    base64_encode(&value, login, strlen(login));
    return buf_take(&value);
}

static void on_upstream_head(void *arg, HttpHead *head) {
    Dial *dial = arg;
    if (head->status / 100 == 2) {
        dial->dialled.socket = http_conn_detach(TAKE(dial->upstream));
        secure(dial);
        return;
    }
    cleanup_free char *cause =
        xasprintf("it answered %d %s", head->status, http_reason(head->status));
    give_up(dial, ECONNREFUSED, "cannot connect to", cause);
}

static void on_upstream_closed(void *arg, const Error *why) {
    give_up(arg, ECONNRESET, "cannot connect to", why ? why->message : "it hung up");
}

static void ask_upstream(Dial *dial) {
    static const HttpHandler handler = {.head = on_upstream_head, .closed = on_upstream_closed};
    char name[ENDPOINT_TEXT_SIZE];
    cleanup_free char *authorization = upstream_authorization(dial->spec.upstream);
    cleanup_head HttpHead head = {
        .method = xstrdup("CONNECT"),
        .target = xstrdup(endpoint_format(&dial->beyond, 0, name)),
        .length = HTTP_NO_BODY,
        .upgrade = true,
    };
    http_add(&head, "Host", name);
    if (authorization)
        http_add(&head, "Proxy-Authorization", authorization);
    dial->upstream = http_conn_new(TAKE(dial->dialled.socket), &(HttpOptions){.role = HTTP_CLIENT},
                                   &handler, dial);
    http_send_head(dial->upstream, &head);
    http_send_end(dial->upstream);
}

static void try_next_address(Dial *dial);

static void on_connected(evutil_socket_t fd, short what, void *arg) {
    Dial *dial = arg;
    socklen_t size = sizeof dial->last_errno;
    stop_connecting(dial);
    if (what & EV_TIMEOUT || getsockopt(fd, SOL_SOCKET, SO_ERROR, &dial->last_errno, &size) < 0)
        dial->last_errno = ETIMEDOUT;
    dial->dialled.is_proxy = dial->via_upstream && dial->spec.plain_http && dial->spec.named;
    if (dial->last_errno)
        try_next_address(dial);
    else if (dial->via_upstream && !dial->dialled.is_proxy)
        ask_upstream(dial);
    else
        secure(dial);
}

/* Returns a socket that is connected or connecting, or a negative errno. */
static int open_socket(const struct in6_addr *address, uint16_t port, int type) {
    SocketAddress peer = {.v6 = {AF_INET6, htons(port), .sin6_addr = *address}};
    if (IN6_IS_ADDR_V4MAPPED(address))
        peer.v4 = (struct sockaddr_in){AF_INET, htons(port), {address->s6_addr32[3]}};
    cleanup_close int fd = socket(peer.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, &peer.any, sizeof peer) < 0 && errno != EINPROGRESS))
        return -errno;
    return take_fd(&fd);
}

static void try_next_address(Dial *dial) {
    socket_free(TAKE(dial->dialled.socket));
    while (dial->tried < dial->addresses.count) {
        const struct in6_addr *address = &dial->addresses.list[dial->tried++];
        Endpoint peer = {.port = dial->port};
        address_format(address, peer.host);
        endpoint_format(&peer, 0, dial->dialled.address);
        int fd = open_socket(address, dial->port, SOCK_STREAM);
        if (fd < 0) {
            dial->last_errno = -fd;
            continue;
        }
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
        dial->dialled.socket = socket_new(dial->proxy->base, fd);
        dial->connecting = event_new(dial->proxy->base, fd, EV_WRITE, on_connected, dial);
        struct timeval patience = timeval_of_ms(ADDRESS_MS);
        if (!dial->connecting ||
            event_add(dial->connecting, dial->tried < dial->addresses.count ? &patience : NULL) < 0)
            abort();
        return;
    }
    give_up(dial, ECONNREFUSED, "cannot connect to", strerror(dial->last_errno));
}

static void resolve(Dial *dial, const Endpoint *endpoint, bool exact, Resolved *resolved) {
    Addresses literal = {.count = 1};
    Error error;
    dial->port = endpoint->port;
    if (address_parse(endpoint->host, &literal.list[0]))
        resolved(dial, &literal, NULL);
    else if (!(dial->lookup = lookup_start(dial->proxy->resolver, dial->owner, endpoint->host,
                                           exact, resolved, dial, &error)))
        finish(dial, &error);
}

static void on_trusted_addresses(void *arg, const Addresses *addresses, const Error *why) {
    Dial *dial = arg;
    dial->lookup = NULL;
    if (why) {
        finish(dial, why);
        return;
    }
    dial->addresses = *addresses;
    try_next_address(dial);
}

/* A public address of this very machine reaches the services behind its firewall. The kernel routes
 * to such an address from itself, and connecting a datagram socket sends nothing. */
static bool is_own_address(const struct in6_addr *address) {
    cleanup_close int fd = open_socket(address, PORT_HTTPS, SOCK_DGRAM);
    SocketAddress own = {0};
    socklen_t size = sizeof own;
    if (fd < 0 || getsockname(fd, &own.any, &size) < 0)
        return false;
    return own.any.sa_family == AF_INET ? own.v4.sin_addr.s_addr == address->s6_addr32[3]
                                        : IN6_ARE_ADDR_EQUAL(&own.v6.sin6_addr, address);
}

static int check_addresses(const Endpoint *to, const Addresses *addresses, Error *error) {
    for (size_t i = 0; i < addresses->count; i++) {
        const char *kind = address_special(&addresses->list[i]);
        if (!kind && is_own_address(&addresses->list[i]))
            kind = "this machine's own";
        if (kind) {
            Decision decision;
            network_refuse_address(to, kind, &decision);
            return fail_as(error, ERROR_DENIED, "%s", decision.reason);
        }
    }
    return 0;
}

static void on_addresses(void *arg, const Addresses *addresses, const Error *why) {
    Dial *dial = arg;
    dial->lookup = NULL;
    Error error;
    if (check_addresses(&dial->spec.to, addresses, &error) < 0) {
        finish(dial, &error);
        return;
    }
    if (!dial->spec.upstream || (why && !dial->spec.named)) {
        on_trusted_addresses(dial, addresses, why);
        return;
    }
    dial->via_upstream = true;
    dial->beyond = dial->spec.to;
    if (!dial->spec.named)
        address_format(&addresses->list[0], dial->beyond.host);
    Endpoint upstream;
    cleanup_free char *login = NULL;
    if (upstream_proxy_parse(dial->spec.upstream, &upstream, &login, &error) < 0)
        finish(dial, &error);
    else
        resolve(dial, &upstream, false, on_trusted_addresses);
}

static void on_start(evutil_socket_t fd, short what, void *arg) {
    Dial *dial = arg;
    if (dial->spec.pinned || dial->spec.trusted)
        resolve(dial, dial->spec.pinned ?: &dial->spec.to, false, on_trusted_addresses);
    else
        resolve(dial, &dial->spec.to, true, on_addresses);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg) {
    give_up(arg, ETIMEDOUT, "cannot connect to", "timed out");
}

Dial *dial_start(ProxySession *session, const DialSpec *spec, DialDone *done, void *arg) {
    Proxy *proxy = session->proxy;
    Dial *dial = NEW(Dial);
    *dial = (Dial){
        .proxy = proxy,
        .owner = spec->trusted ? OWNER_PROXY : session->id,
        .spec = *spec,
        .done = done,
        .arg = arg,
        .start = event_new(proxy->base, -1, 0, on_start, dial),
        .deadline = evtimer_new(proxy->base, on_deadline, dial),
    };
    struct timeval limit = timeval_of_ms(DIAL_MS);
    if (!dial->start || !dial->deadline || event_add(dial->deadline, &limit) < 0)
        abort();
    event_active(dial->start, 0, 0);
    return dial;
}
