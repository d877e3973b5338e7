#include "sandbox/ports.h"

#include <netdb.h>
#include <netinet/tcp.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "wire/loop_pump.h"

#define RETRY_MS 100

struct PortConnection {
    Port *port;
    PortConnection **handle;
    LoopPump pump;
    LIST_ENTRY(PortConnection) link;
};

void port_connection_let_go(PortConnection *connection) {
    if (connection && connection->handle)
        *TAKE(connection->handle) = NULL;
}

void port_connection_cut(PortConnection *connection) {
    if (!connection)
        return;
    port_connection_let_go(connection);
    loop_pump_clear(&connection->pump, &(Error){ECONNABORTED, "the connection was cut"});
    connection->port->ports->connection_count--;
    LIST_REMOVE(connection, link);
    free(connection);
}

static void on_ended(void *arg) {
    port_connection_cut(arg);
}

int port_connect(Port *port, int given, PortConnection **handle, Error *error) {
    Ports *ports = port->ports;
    cleanup_close int fd = given;
    cleanup_buf Buf request = {0};
    if (ports->connection_count == PORT_CONNECTIONS_MAX)
        return fail_as(error, ERROR_OVERLOADED, "a sandbox's ports take %d connections at once",
                       PORT_CONNECTIONS_MAX);
    put_u16(&request, port->number);
    Stream *stream = sandbox_open(ports->sandbox, STREAM_DIAL, &request, NULL, NULL, error);
    if (!stream)
        return -error->code;
    PortConnection *connection = NEW(PortConnection);
    *connection = (PortConnection){
        port, handle, {sandbox_supervisor(ports->sandbox)->base, NULL, on_ended, connection}};
    LIST_INSERT_HEAD(&port->connections, connection, link);
    ports->connection_count++;
    if (handle)
        *handle = connection;
    loop_pump_start(&connection->pump, stream, take_fd(&fd));
    if (ports->used)
        ports->used(ports->arg);
    return 0;
}

void port_connection_move(PortConnection *connection, int fd, const Buf *to_socket,
                          const Buf *to_code) {
    Stream *stream = connection->pump.pump.stream;
    port_connection_let_go(connection);
    if (stream && buf_size(to_code) > 0)
        stream_write(stream, 0, buf_data(to_code), buf_size(to_code));
    loop_pump_move(&connection->pump, fd, to_socket);
}

static void on_incoming(evutil_socket_t listener, short what, void *arg) {
    Port *port = arg;
    Error ignored; /* A plain socket can be told nothing. */
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        port_connect(port, fd, NULL, &ignored);
    } else if (errno != EAGAIN) {
        /* Out of descriptors, the listener stays readable, and the loop would spin. */
        event_del(port->incoming);
        timer_set(port->retry, RETRY_MS);
    }
}

static void on_retry(evutil_socket_t fd, short what, void *arg) {
    event_add(((Port *)arg)->incoming, NULL);
}

static void freeaddrinfo_p(struct addrinfo **list) {
    if (*list)
        freeaddrinfo(*list);
}

static int listen_at(const Publication *where, char **address, Error *error) {
    const struct addrinfo hints = {AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    cleanup_free char *asked = xasprintf("%u", where->host_port);
    cleanup(freeaddrinfo_p) struct addrinfo *found = NULL;
    char bound[sizeof "65535"];
    if (getaddrinfo(where->address, asked, &hints, &found) != 0)
        return fail(error, EINVAL, "%s is no address", where->address);
    cleanup_close int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, found->ai_addr, &found->ai_addrlen) < 0 ||
        getnameinfo(found->ai_addr, found->ai_addrlen, NULL, 0, bound, sizeof bound,
                    NI_NUMERICSERV) != 0)
        return fail_errno(error, "cannot listen on the host's %s, port %s", where->address, asked);
    *address = xasprintf(found->ai_family == AF_INET6 ? "[%s]:%s" : "%s:%s", where->address, bound);
    return take_fd(&fd);
}

Port *ports_find(const Ports *ports, uint16_t number) {
    Port *port;
    LIST_FOREACH (port, &ports->open, link)
        if (port->number == number)
            return port;
    return NULL;
}

static int check_room(const Ports *ports, Error *error) {
    const Port *port;
    size_t count = 0;
    LIST_FOREACH (port, &ports->open, link)
        count++;
    return count < PORTS_MAX
               ? 0
               : fail_as(error, ERROR_OVERLOADED, "a sandbox has at most %d ports open", PORTS_MAX);
}

int ports_open(Ports *ports, uint16_t number, const Publication *where, Port **out, Error *error) {
    const Supervisor *supervisor = sandbox_supervisor(ports->sandbox);
    Port *port = *out = ports_find(ports, number);
    cleanup_free char *address = NULL;
    cleanup_close int fd = -1;
    if (port && (port->address || !where))
        return 0;
    if (!port)
        TRY(check_room(ports, error));
    if (where)
        TRY(fd = listen_at(where, &address, error));
    cleanup_json json_t *fields = json_pack("{si ss?}", "port", number, "address", address);
    TRY(audit_append(supervisor->audit, "port", sandbox_id(ports->sandbox), fields, error));
    if (!port) {
        port = *out = NEW(Port);
        *port = (Port){number, .ports = ports};
        LIST_INSERT_HEAD(&ports->open, port, link);
    }
    if (!where)
        return 0;
    port->address = TAKE(address);
    port->incoming =
        xevent_new(supervisor->base, take_fd(&fd), EV_READ | EV_PERSIST, on_incoming, port);
    port->retry = timer_new(supervisor->base, on_retry, port);
    if (sandbox_state(ports->sandbox) == SANDBOX_READY)
        event_add(port->incoming, NULL);
    return 0;
}

void ports_start(Ports *ports) {
    const Port *port;
    LIST_FOREACH (port, &ports->open, link)
        if (port->incoming)
            event_add(port->incoming, NULL);
}

void port_close(Port *port) {
    for (PortConnection *at = LIST_FIRST(&port->connections), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        port_connection_cut(at);
    }
    int listener = port->incoming ? event_get_fd(port->incoming) : -1;
    event_drop(&port->incoming);
    event_drop(&port->retry);
    close_fd(&listener);
    LIST_REMOVE(port, link);
    free(port->address);
    free(port);
}

void ports_close(Ports *ports) {
    for (Port *port = LIST_FIRST(&ports->open), *next; port; port = next) {
        next = LIST_NEXT(port, link);
        port_close(port);
    }
}
