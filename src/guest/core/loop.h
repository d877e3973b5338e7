/* hutch-init's event loop: poll() over the descriptors that somebody waits for. */
#pragma once

#include <poll.h>
#include <sys/queue.h>

#include "base/error.h"

typedef struct Watch {
    int fd;
    short events; /* may be changed at any time; with 0 even a hang-up goes unheard */
    void (*ready)(void *arg, short events);
    void *arg;
    bool active;
    LIST_ENTRY(Watch) link;
} Watch;

/* The watch now owns `fd`, which must be non-blocking. */
void watch_start(Watch *watch, int fd, short events, void (*ready)(void *arg, short events),
                 void *arg);
/* Closes the descriptor. Safe from any callback, and on a watch that is not active. */
void watch_stop(Watch *watch);

typedef struct Alarm {
    double due_ms; /* 0 unless it is set */
    void (*ring)(void *arg);
    void *arg;
    LIST_ENTRY(Alarm) link;
} Alarm;

/* Rings once. Replaces any earlier time. */
void alarm_set(Alarm *alarm, double delay_ms, void (*ring)(void *arg), void *arg);
/* Safe on one that is not set. */
void alarm_stop(Alarm *alarm);

/* Waits, then calls every watch that is ready and every alarm that is due. */
int loop_turn(Error *error);
