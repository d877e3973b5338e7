#include "guest/core/loop.h"

#include "base/alloc.h"
#include "base/clock.h"

static LIST_HEAD(, Watch) watches;
static size_t watch_count;
static LIST_HEAD(, Alarm) alarms;

/* The watches being polled in this turn. One that is stopped is cleared from here, since it may
 * have been freed. */
static Watch **polled;
static size_t polled_count;

void watch_start(Watch *watch, int fd, short events, void (*ready)(void *arg, short events),
                 void *arg) {
    *watch = (Watch){.fd = fd, .events = events, .ready = ready, .arg = arg, .active = true};
    LIST_INSERT_HEAD(&watches, watch, link);
    watch_count++;
}

void watch_stop(Watch *watch) {
    if (!watch->active)
        return;
    for (size_t i = 0; i < polled_count; i++)
        if (polled[i] == watch)
            polled[i] = NULL;
    LIST_REMOVE(watch, link);
    watch_count--;
    watch->active = false;
    close_fd(&watch->fd);
}

void alarm_set(Alarm *alarm, double delay_ms, void (*ring)(void *arg), void *arg) {
    alarm_stop(alarm);
    *alarm = (Alarm){clock_ms() + delay_ms, ring, arg};
    LIST_INSERT_HEAD(&alarms, alarm, link);
}

void alarm_stop(Alarm *alarm) {
    if (alarm->due_ms > 0)
        LIST_REMOVE(alarm, link);
    alarm->due_ms = 0;
}

static Alarm *next_alarm(void) {
    Alarm *alarm, *next = NULL;
    LIST_FOREACH (alarm, &alarms, link)
        if (!next || alarm->due_ms < next->due_ms)
            next = alarm;
    return next;
}

/* The kernel lets a poll overrun by a thousandth of its time, so a long one is taken in parts. */
static int poll_timeout_ms(void) {
    const Alarm *next = next_alarm();
    return next ? (int)MIN(MAX(next->due_ms - clock_ms() + 1, 0), 10000) : -1;
}

int loop_turn(Error *error) {
    cleanup_free struct pollfd *fds = xcalloc(watch_count, sizeof *fds);
    polled = xreallocarray(polled, watch_count, sizeof *polled);
    polled_count = 0;
    Watch *watch;
    LIST_FOREACH (watch, &watches, link)
        if (watch->events) {
            fds[polled_count] = (struct pollfd){.fd = watch->fd, .events = watch->events};
            polled[polled_count++] = watch;
        }
    if (poll(fds, polled_count, poll_timeout_ms()) < 0)
        return errno == EINTR ? 0 : fail_errno(error, "cannot wait");
    for (size_t i = 0; i < polled_count; i++)
        if (fds[i].revents && polled[i] && polled[i]->events)
            polled[i]->ready(polled[i]->arg, fds[i].revents);
    for (Alarm *alarm; (alarm = next_alarm()) && alarm->due_ms <= clock_ms();) {
        alarm_stop(alarm);
        alarm->ring(alarm->arg);
    }
    return 0;
}
