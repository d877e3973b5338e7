/* Keeps a pool supplied with a template: replaces one that is old before it retires. */
#pragma once

#include "pool/warm.h"

typedef struct Lineage Lineage;

typedef struct LineageHandler {
    void (*ready)(void *arg);
    /* A template ended that had not been retired. */
    void (*failed)(void *arg, const Error *why);
} LineageHandler;

/* `spec` is copied; what it points to must outlive the Lineage. */
Lineage *lineage_new(const WarmSpec *spec, const LineageHandler *handler, void *arg);
/* No callback follows. NULL is accepted. */
void lineage_free(Lineage *lineage);

/* Starts a template if there is none, or if it is time for the next. */
int lineage_tend(Lineage *lineage, Error *error);
/* Kills the template if it has been stopped, and says so. `failed` follows. */
bool lineage_kill_if_stopped(Lineage *lineage);
/* The template to fork now, or NULL. Each call is counted as a fork. */
Template *lineage_use(Lineage *lineage);
