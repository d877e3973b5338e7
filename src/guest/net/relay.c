/* An allowed name gets an address of its own in 127.77.0.0/16, so the address to which the code
 * connects says which name it meant. Listeners open only once their name has been looked up, since
 * each keeps the code from binding that port on all addresses. Nothing here is a boundary: the host
 * decides every connection again. */
#include "guest/net/relay.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/alloc.h"
#include "guest/core/loop.h"
#include "guest/core/uplink.h"
#include "guest/net/port_shift.h"
#include "wire/messages.h"
#include "wire/pump.h"

#define FIRST_ADDRESS (RELAY_NETWORK + 1)
#define ADDRESS_COUNT 0xfffeU
/* Beyond this, the name that has gone longest unused is forgotten until it is looked up again. */
#define LISTENERS_MAX 512
#define DIAL_WAIT_MS 20

typedef struct RelayListener {
    LIST_ENTRY(RelayListener) link;
    Watch watch;
    struct Name *name;
    uint16_t port;
} RelayListener;

typedef struct Name {
    TAILQ_ENTRY(Name) link; /* most recently used last */
    char *text;
    uint32_t address;
    LIST_HEAD(, RelayListener) listeners;
} Name;

typedef struct Relayed {
    Watch watch;
    Pump pump;
} Relayed;

static TAILQ_HEAD(, Name) names = TAILQ_HEAD_INITIALIZER(names);
static size_t name_count, listener_count;

static void on_watch(void *arg, short events) {
    ((Relayed *)arg)->watch.events = events;
}

static void on_ended(void *arg) {
    watch_stop(&((Relayed *)arg)->watch);
    free(arg);
}

static void on_ready(void *arg, short events) {
    pump_ready(&((Relayed *)arg)->pump, events);
}

static void carry(Stream *stream, int fd) {
    static const PumpHandler handler = {.watch = on_watch, .ended = on_ended};
    Relayed *relayed = NEW(Relayed);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    watch_start(&relayed->watch, fd, 0, on_ready, relayed);
    pump_start(&relayed->pump, stream, fd, &handler, relayed);
}

/* On loopback the answer comes at once, unless the listener's queue is full. Then the pump waits.
 */
static int dial(const void *address, socklen_t size) {
    struct pollfd pending = {socket(((const struct sockaddr *)address)->sa_family,
                                    SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                             POLLOUT};
    cleanup_close int fd = pending.fd;
    if (fd < 0 || (connect(fd, address, size) < 0 && errno != EINPROGRESS) ||
        (poll(&pending, 1, DIAL_WAIT_MS) == 1 && (pending.revents & POLLERR)))
        return -1;
    return take_fd(&fd);
}

/* A server that was told "localhost" may have taken either address. */
int dial_serve(Stream *stream, Reader *request, Error *error) {
    uint16_t port = get_u16(request);
    const struct sockaddr_in v4 = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const struct sockaddr_in6 v6 = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = dial(&v4, sizeof v4);
    if (fd < 0 && (fd = dial(&v6, sizeof v6)) < 0)
        return fail(error, ECONNREFUSED, "nothing in the sandbox listens on port %u", port);
    carry(stream, fd);
    return 0;
}

static void touch(Name *name) {
    TAILQ_REMOVE(&names, name, link);
    TAILQ_INSERT_TAIL(&names, name, link);
}

static void on_connection(void *arg, short events) {
    RelayListener *listener = arg;
    cleanup_close int fd = accept4(listener->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    touch(listener->name);
    cleanup_buf Buf request = {0};
    put_string(&request, listener->name->text);
    put_u16(&request, listener->port);
    Stream *stream = stream_open(uplink_mux(), STREAM_CONNECT, &request, NULL, NULL, NULL);
    if (stream)
        carry(stream, take_fd(&fd));
}

/* A port that the code has bound for itself is left to it. */
static void listen_on(Name *name, uint16_t port) {
    RelayListener *listener;
    LIST_FOREACH (listener, &name->listeners, link)
        if (listener->port == port)
            return;
    struct sockaddr_in address = {AF_INET, htons(port_shifted(port)), {htonl(name->address)}};
    cleanup_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return;
    listener = NEW(RelayListener);
    *listener = (RelayListener){.name = name, .port = port};
    LIST_INSERT_HEAD(&name->listeners, listener, link);
    listener_count++;
    watch_start(&listener->watch, take_fd(&fd), POLLIN, on_connection, listener);
}

static void forget(Name *name) {
    for (RelayListener *listener = LIST_FIRST(&name->listeners), *next; listener; listener = next) {
        next = LIST_NEXT(listener, link);
        watch_stop(&listener->watch);
        listener_count--;
        free(listener);
    }
    TAILQ_REMOVE(&names, name, link);
    name_count--;
    free(name->text);
    free(name);
}

static uint32_t unused_address(void) {
    static uint32_t turn;
    for (;;) {
        uint32_t address = FIRST_ADDRESS + turn++ % ADDRESS_COUNT;
        const Name *name = TAILQ_FIRST(&names);
        while (name && name->address != address)
            name = TAILQ_NEXT(name, link);
        if (!name)
            return address;
    }
}

static Name *name_for(const char *text) {
    Name *name;
    TAILQ_FOREACH (name, &names, link)
        if (strcasecmp(name->text, text) == 0)
            return name;
    name = NEW(Name);
    *name = (Name){.text = xstrdup(text), .address = unused_address()};
    TAILQ_INSERT_TAIL(&names, name, link);
    name_count++;
    return name;
}

uint32_t relay_offer(const char *text, Reader *ports) {
    Name *name = name_for(text);
    touch(name);
    while (ports->left >= sizeof(uint16_t))
        listen_on(name, get_u16(ports));
    while (MAX(name_count, listener_count) > LISTENERS_MAX && TAILQ_FIRST(&names) != name)
        forget(TAILQ_FIRST(&names));
    return name->address;
}
