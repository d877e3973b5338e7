#include "sandbox/channel.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/loop/timer.h"

struct Channel {
    int fd;
    Mux *mux;
    struct event *readable, *writable;
    const ChannelHandler *handler;
    void *arg;
};

static void give_up(Channel *channel, const Error *why) {
    event_del(channel->readable);
    event_del(channel->writable);
    channel->handler->failed(channel->arg, why);
}

static void on_readable(evutil_socket_t fd, short what, void *arg) {
    Channel *channel = arg;
    Error error;
    if (mux_receive(channel->mux, fd, &error) < 0)
        give_up(channel, &error);
}

static void on_writable(evutil_socket_t fd, short what, void *arg) {
    Channel *channel = arg;
    Error error;
    if (mux_flush(channel->mux, fd, &error) < 0) {
        give_up(channel, &error);
    } else if (mux_has_output(channel->mux)) {
        /* Through the poll, even if the flush made more: else one stream could keep the loop. */
        event_del(channel->writable);
        event_add(channel->writable, NULL);
    }
}

/* All that one callback sends goes out in one write, with no trip through the poll. */
static void on_output(void *arg) {
    Channel *channel = arg;
    event_active(channel->writable, EV_WRITE, 0);
}

static bool on_open(void *arg, Stream *stream, unsigned kind, Reader *request) {
    Channel *channel = arg;
    return channel->handler->open(channel->arg, stream, kind, request);
}

Channel *channel_new(struct event_base *base, int fd, const ChannelHandler *handler, void *arg) {
    static const MuxHandler mux_handler = {on_open, on_output};
    Channel *channel = NEW(Channel);
    *channel = (Channel){
        .fd = fd,
        .mux = mux_new(MUX_HOST, &mux_handler, channel),
        .readable = xevent_new(base, fd, EV_READ | EV_PERSIST, on_readable, channel),
        .writable = xevent_new(base, fd, EV_WRITE, on_writable, channel),
        .handler = handler,
        .arg = arg,
    };
    if (set_nonblocking(fd) < 0 || event_add(channel->readable, NULL) < 0)
        abort();
    return channel;
}

void channel_free(Channel *channel, const char *reason) {
    if (!channel)
        return;
    mux_free(channel->mux, reason);
    event_free(channel->readable);
    event_free(channel->writable);
    close(channel->fd);
    free(channel);
}

Mux *channel_mux(Channel *channel) {
    return channel->mux;
}
