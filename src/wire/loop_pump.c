#include "wire/loop_pump.h"

#include <poll.h>

#include "base/loop/timer.h"

static void on_ready(evutil_socket_t fd, short what, void *arg) {
    pump_ready(&((LoopPump *)arg)->pump,
               (short)((what & EV_READ ? POLLIN : 0) | (what & EV_WRITE ? POLLOUT : 0)));
}

static void on_watch(void *arg, short events) {
    LoopPump *pump = arg;
    short what = (short)((events & POLLIN ? EV_READ : 0) | (events & POLLOUT ? EV_WRITE : 0));
    event_drop(&pump->ready);
    if (!what)
        return;
    pump->ready = xevent_new(pump->base, pump->pump.fd, what | EV_PERSIST, on_ready, pump);
    event_add(pump->ready, NULL);
}

static bool on_bytes(void *arg, size_t size) {
    const LoopPump *pump = arg;
    return !pump->admit || pump->admit(pump->arg, size);
}

static void on_ended(void *arg) {
    const LoopPump *pump = arg;
    pump->ended(pump->arg);
}

void loop_pump_start(LoopPump *pump, Stream *stream, int fd) {
    static const PumpHandler handler = {on_watch, on_bytes, on_ended};
    pump_start(&pump->pump, stream, fd, &handler, pump);
}

void loop_pump_move(LoopPump *pump, int fd, const Buf *first) {
    Pump *inner = &pump->pump;
    Buf unwritten = {0};
    buf_add(&unwritten, buf_data(first), buf_size(first));
    buf_add(&unwritten, buf_data(&inner->unwritten), buf_size(&inner->unwritten));
    buf_clear(&inner->unwritten);
    event_drop(&pump->ready);
    close(inner->fd);
    inner->fd = fd;
    inner->unwritten = unwritten;
    inner->write_ended = false;
    /* The first turn of the loop then finds out what it really waits for. */
    on_watch(pump, inner->events = POLLOUT);
}

void loop_pump_clear(LoopPump *pump, const Error *why) {
    event_drop(&pump->ready);
    pump_stop(&pump->pump, why);
    close_fd(&pump->pump.fd);
}
