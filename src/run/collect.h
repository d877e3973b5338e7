/* Brings back what a run leaves: new and changed files of the workspace, and what it showed. */
#pragma once

#include "run/state.h"

typedef struct Collector Collector;

typedef struct CollectHandler {
    void (*progress)(void *arg, unsigned files, size_t bytes);
    /* As RunHandler's. */
    int (*file)(void *arg, const Entry *entry, const void *data, size_t size, Error *error);
    /* The collector is still the caller's to free. What was left out is in the result's hint. */
    void (*done)(void *arg);
} CollectHandler;

/* Notes the state of the workspace. The code may be started at once: requests are done in order. */
Collector *collector_new(Run *run, const CollectHandler *handler, void *arg);
/* After the code has ended, and again whenever the caller that had no room may have some. `done`
 * may be called from inside. */
void collector_start(Collector *collector);
/* At any point. NULL is accepted. */
void collector_free(Collector *collector);
