/* Shows a run's or a process's stream of events as its output. */
#pragma once

#include "cli/sandbox/remote.h"

/* Ready when zeroed. */
typedef struct Events {
    /* May be NULL. Hears of the process that the stream is about. */
    void (*began)(void *arg, const json_t *process);
    void *arg;
    json_t *result; /* once it has come */
    Buf pending;    /* a line whose end has not come */
    char *name;
} Events;

void events_clear(Events *events);
/* A RemoteData for an Events. */
int events_take(void *arg, const void *data, size_t size, Error *error);
/* Prints what the result has beyond its output, and returns its exit code. */
int events_conclude(const Events *events, bool as_json, Error *error);
