/* A deadline for a transfer that a trickle cannot put off. The other side has an allowance of time,
 * `patience_ms`. Waiting for it uses that up, and the bytes that it moves earn some back, up to the
 * full allowance. So it may stall for that long at most, and must keep PACE_BYTES_PER_S up on
 * average. */
#pragma once

#include "base/clock.h"
#include "base/macro.h"

#define PACE_BYTES_PER_S 1000

/* Zeroed but for `patience_ms`, it has all of that left and is not waiting. */
typedef struct Pace {
    double patience_ms;
    double used_ms;
    double since_ms; /* when `used_ms` was last right */
    bool waiting;
} Pace;

/* Starts or stops the clock. Returns the milliseconds that are left. */
static inline double pace_wait(Pace *pace, bool waiting) {
    double now_ms = clock_ms();
    pace->used_ms += pace->waiting ? now_ms - pace->since_ms : 0;
    pace->since_ms = now_ms;
    pace->waiting = waiting;
    return MAX(pace->patience_ms - pace->used_ms, 0);
}

static inline void pace_credit(Pace *pace, size_t bytes) {
    pace_wait(pace, pace->waiting);
    pace->used_ms = MAX(pace->used_ms - (double)bytes * 1000 / PACE_BYTES_PER_S, 0);
}

static inline void pace_restart(Pace *pace) {
    pace_credit(pace, SIZE_MAX);
}
