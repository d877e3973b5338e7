/* Datagrams wait in a queue while the socket is full. A peer that lets the queue reach its bound
 * has stopped working, and the link breaks. */
#include "wire/proxy_link.h"

#include <poll.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/io.h"

#define QUEUED_MAX (16 * MIB)
#define READS_PER_TURN 64

typedef struct Datagram {
    STAILQ_ENTRY(Datagram) next;
    Buf bytes;
    int fd;
} Datagram;

struct Link {
    int socket;
    struct event *readable, *writable;
    STAILQ_HEAD(, Datagram) queue;
    size_t queued, queued_count;
    const LinkHandler *handler;
    void *arg;
};

static void drop_first(Link *link) {
    Datagram *datagram = STAILQ_FIRST(&link->queue);
    STAILQ_REMOVE_HEAD(&link->queue, next);
    link->queued_count--;
    link->queued -= buf_size(&datagram->bytes);
    buf_clear(&datagram->bytes);
    close_fd(&datagram->fd);
    free(datagram);
}

/* A failure is left for the reading side to report, so that no callback comes from a send. */
static void flush(Link *link) {
    for (Datagram *first; (first = STAILQ_FIRST(&link->queue)); drop_first(link)) {
        ssize_t sent = send_with_fds(link->socket, buf_data(&first->bytes), buf_size(&first->bytes),
                                     &first->fd, first->fd >= 0);
        if (sent == -EAGAIN && link->queued <= QUEUED_MAX) {
            event_add(link->writable, NULL);
            return;
        }
        if (sent < 0)
            shutdown(link->socket, SHUT_RDWR);
    }
}

static void on_writable(evutil_socket_t socket, short what, void *arg) {
    flush(arg);
}

static void on_readable(evutil_socket_t socket, short what, void *arg) {
    static char bytes[LINK_MESSAGE_MAX];
    Link *link = arg;
    for (int turn = 0; turn < READS_PER_TURN; turn++) {
        cleanup_close int fd = -1;
        size_t count = 1;
        ssize_t got = receive_with_fds(socket, bytes, sizeof bytes, &fd, &count);
        if (got == -EAGAIN)
            return;
        Reader reader = reader_of(bytes, MAX(got, 0));
        unsigned type = get_u8(&reader);
        uint32_t session = get_u32(&reader);
        if (reader.bad || !link->handler->message(link->arg, type, session, &reader, &fd)) {
            event_del(link->readable);
            link->handler->broken(link->arg);
            return;
        }
    }
}

Link *link_new(struct event_base *base, int socket, const LinkHandler *handler, void *arg) {
    Link *link = NEW(Link);
    *link = (Link){
        .socket = socket,
        .readable = event_new(base, socket, EV_READ | EV_PERSIST, on_readable, link),
        .writable = event_new(base, socket, EV_WRITE, on_writable, link),
        .handler = handler,
        .arg = arg,
    };
    STAILQ_INIT(&link->queue);
    if (!link->readable || !link->writable || event_add(link->readable, NULL) < 0)
        abort();
    return link;
}

void link_free(Link *link) {
    if (!link)
        return;
    while (!STAILQ_EMPTY(&link->queue))
        drop_first(link);
    event_free(link->readable);
    event_free(link->writable);
    close_fd(&link->socket);
    free(link);
}

bool link_hang_up(Link *link, int timeout_ms) {
    shutdown(link->socket, SHUT_WR);
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){link->socket, POLLRDHUP}, 1, timeout_ms)) == 1;
}

void link_send(Link *link, LinkType type, uint32_t session, const Buf *fields, int fd) {
    Datagram *datagram = NEW(Datagram);
    datagram->fd = fd;
    put_u8(&datagram->bytes, type);
    put_u32(&datagram->bytes, session);
    if (fields)
        buf_add(&datagram->bytes, buf_data(fields), buf_size(fields));
    link->queued_count++;
    link->queued += buf_size(&datagram->bytes);
    STAILQ_INSERT_TAIL(&link->queue, datagram, next);
    flush(link);
}

size_t link_backlog(const Link *link) {
    return link->queued_count;
}
