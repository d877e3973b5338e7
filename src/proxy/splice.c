/* A side is read only while the other's output is short, which is the back-pressure. The end of one
 * direction is passed on as a half close once all before it has been written. */
#include "proxy/splice.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "proxy/core/tls.h"

#define BUFFERED_MAX (128 * KIB)
#define READ_SIZE (64 * KIB)
/* A client that has gone looks like one that has only finished sending. */
#define HALF_CLOSED_IDLE_S 300

typedef struct Side {
    Splice *splice;
    struct Side *other;
    struct bufferevent *socket;
    Mask mask;       /* for what is read from it */
    bool read_ended; /* it sends no more */
    bool shut;       /* it is sent no more */
} Side;

struct Splice {
    Side client, server;
    void (*ended)(void *arg);
    void *arg;
};

static size_t unsent(const Side *side) {
    return evbuffer_get_length(bufferevent_get_output(side->socket));
}

/* libevent 2.1 reads 4 KiB for each turn of the loop. Ends and errors are left for it to find. */
static void read_past_buffer(Side *from, struct evbuffer *output) {
    struct evbuffer_iovec room;
    if (evbuffer_reserve_space(output, READ_SIZE, &room, 1) != 1)
        return;
    ssize_t got = recv(bufferevent_getfd(from->socket), room.iov_base, room.iov_len, MSG_DONTWAIT);
    room.iov_len = MAX(got, 0);
    evbuffer_commit_space(output, &room, got > 0);
}

static void move(Side *from) {
    struct evbuffer *input = bufferevent_get_input(from->socket);
    struct evbuffer *output = bufferevent_get_output(from->other->socket);
    size_t size = evbuffer_get_length(input);
    if (from->other->shut || size == 0) {
        evbuffer_drain(input, size);
    } else if (mask_is_active(&from->mask)) {
        cleanup_buf Buf masked = {0};
        mask_feed_frames(&from->mask, evbuffer_pullup(input, -1), size, &masked);
        evbuffer_add(output, buf_data(&masked), buf_size(&masked));
        evbuffer_drain(input, size);
    } else {
        evbuffer_add_buffer(output, input);
        if (size >= 4 * KIB && socket_is_plain(from->socket))
            read_past_buffer(from, output);
    }
}

static void steer(Side *from) {
    Side *to = from->other;
    move(from);
    if (from->read_ended && !to->shut && unsent(to) == 0) {
        to->shut = true;
        socket_shut(to->socket);
        bufferevent_set_timeouts(to->socket, &(struct timeval){HALF_CLOSED_IDLE_S, 0}, NULL);
    }
    bool wanted = !from->read_ended && !to->shut && unsent(to) < BUFFERED_MAX;
    if (wanted != !!(bufferevent_get_enabled(from->socket) & EV_READ))
        (wanted ? bufferevent_enable : bufferevent_disable)(from->socket, EV_READ);
}

static void on_progress(struct bufferevent *socket, void *arg) {
    Splice *splice = ((Side *)arg)->splice;
    steer(&splice->client);
    steer(&splice->server);
    if (splice->client.shut && splice->server.shut)
        splice->ended(splice->arg);
}

static void on_event(struct bufferevent *socket, short what, void *arg) {
    Side *side = arg;
    bool plain = socket_is_plain(socket);
    /* After a failed write, a plain socket may still hold unread data from its peer. */
    side->read_ended |= !plain || !(what & BEV_EVENT_WRITING);
    side->shut |= !plain || !(what & BEV_EVENT_EOF);
    on_progress(socket, side);
}

static void attach(Side *side) {
    bufferevent_setcb(side->socket, on_progress, on_progress, on_event, side);
    bufferevent_setwatermark(side->socket, EV_READ, 0, 0);
    bufferevent_setwatermark(side->socket, EV_WRITE, BUFFERED_MAX / 2, 0);
    bufferevent_set_max_single_write(side->socket, 2 * BUFFERED_MAX);
    bufferevent_enable(side->socket, EV_WRITE);
}

Splice *splice_new(struct bufferevent *client, struct bufferevent *server, Mask *mask,
                   void (*ended)(void *arg), void *arg) {
    Splice *splice = NEW(Splice);
    *splice = (Splice){
        .client = {splice, &splice->server, client},
        .server = {splice, &splice->client, server},
        .ended = ended,
        .arg = arg,
    };
    if (mask) {
        splice->server.mask = *mask;
        *mask = (Mask){0};
    }
    attach(&splice->client);
    attach(&splice->server);
    steer(&splice->client);
    steer(&splice->server);
    return splice;
}

void splice_free(Splice *splice) {
    if (!splice)
        return;
    bufferevent_free(splice->client.socket);
    bufferevent_free(splice->server.socket);
    mask_clear(&splice->server.mask);
    free(splice);
}
