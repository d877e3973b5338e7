/* libevent's events, made without a way to fail, like all our other memory. */
#pragma once

#include <event2/event.h>

#include "base/clock.h"
#include "base/macro.h"

static inline struct event *xevent_new(struct event_base *base, int fd, short what,
                                       event_callback_fn callback, void *arg) {
    struct event *event = event_new(base, fd, what, callback, arg);
    if (!event)
        abort();
    return event;
}

static inline struct event *timer_new(struct event_base *base, event_callback_fn callback,
                                      void *arg) {
    return xevent_new(base, -1, 0, callback, arg);
}

/* Replaces any earlier time. */
static inline void timer_set(struct event *timer, double ms) {
    struct timeval delay = timeval_of_ms(ms);
    if (event_add(timer, &delay) < 0)
        abort();
}

/* Calls back in this turn of the loop, once the current callback has returned. */
static inline void event_soon(struct event *event) {
    event_active(event, EV_TIMEOUT, 0);
}

static inline void event_drop(struct event **event) {
    if (*event)
        event_free(TAKE(*event));
}
