/* Getting one entry into the package cache, for all the sandboxes that wait for it. */
#pragma once

#include "packages/requirements.h"

typedef struct InstallWaiter {
    /* A line from the installer, safe to print. Neither callback may call install_leave(). */
    void (*progress)(void *arg, const char *line);
    /* `entry` holds the cache's entry during the call, unless `why` says that there is none. */
    void (*done)(void *arg, int entry, const Error *why);
    void *arg;

    LIST_ENTRY(InstallWaiter) link;
    struct Install *install; /* NULL unless it is waiting */
} InstallWaiter;

/* Takes the contents of `order` if nobody waits for the same yet. */
int install_join(Engine *engine, const char *cache, Requirements *wanted, InstallWaiter *waiter,
                 Error *error);
/* An install that nobody else waits for is cancelled. Accepts a waiter that is not waiting. */
void install_leave(InstallWaiter *waiter);
