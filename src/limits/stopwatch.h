/* The time that a run would have taken with the machine to itself: wall time, less the time that it
 * was ready to run while others had the CPUs. */
#pragma once

#include "base/macro.h"

/* However busy the machine is, a run ends within this many times its timeout. */
#define STOPWATCH_STRETCH_MAX 64

typedef struct StopwatchReading {
    double now_ms;
    double cpu_ms;       /* the sandbox's, from any fixed start */
    double host_idle_ms; /* of all the host's CPUs together; negative if that is not known */
    unsigned host_cpus;
    unsigned runnable; /* threads on the host that have a CPU or wait for one */
} StopwatchReading;

typedef struct Stopwatch {
    StopwatchReading first, last; /* a negative first.cpu_ms is settled by the next reading */
    double cpus;                  /* the most that the sandbox could use if it were alone */
    double waited_ms, waited_max_ms;
    double
        allowance_ms; /* waiting that its CPU time can account for, and that has yet to be seen */
    double pace;      /* its own time to expect for each unit of wall time */
} Stopwatch;

/* `cpu_ms` may be negative, for not known. With a `waited_max_ms` of 0 it keeps wall time. */
void stopwatch_start(Stopwatch *watch, double cpu_ms, double cpus, double waited_max_ms);
/* Asks the host for the rest of a reading, and advances. */
void stopwatch_update(Stopwatch *watch, double cpu_ms);
void stopwatch_advance(Stopwatch *watch, const StopwatchReading *now);
/* All the time since the last reading is counted. */
double stopwatch_elapsed_ms(const Stopwatch *watch);
