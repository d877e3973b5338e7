/* Waits, on the loop, for a child process to end. */
#pragma once

#include <event2/event.h>
#include <sys/types.h>

#include "base/error.h"

/* Ready when zeroed. `pid` is 0 unless a child is being waited for. */
typedef struct Reaper {
    pid_t pid;
    struct event *event;
    void (*ended)(void *arg);
    void *arg;
} Reaper;

/* `ended` finds the child a zombie, and must call reaper_collect(). This cannot fail: with no
 * descriptor to spare it polls. Until the child is collected, its id is safe to signal. */
void reaper_start(Reaper *reaper, struct event_base *base, pid_t pid, void (*ended)(void *arg),
                  void *arg);
/* Returns the wait status. */
int reaper_collect(Reaper *reaper);
/* Does nothing if there is no child. */
void reaper_signal(const Reaper *reaper, int signal);
