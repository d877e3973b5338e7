/* One sandbox that is made ahead of its run, with or without its interpreter. */
#pragma once

#include "run/executor.h"

typedef struct Warm Warm;

typedef struct WarmSpec {
    Engine *engine;
    Policy *policy;
    const Runtime *runtime;
    const Strv *preload;
    bool interpreter;     /* start it too, and hold it just before it opens the code's file */
    Template *template;   /* by forking this, unless NULL */
    bool is_saved;        /* or by restoring a saved Python */
    const Strv *packages; /* or NULL */
    const char *who;      /* that it is made to order for, or NULL */
    const Strv *env;      /* what a saved Python is to have been started with, or NULL */
    bool long_lived, network_changes; /* as in Plan. The interpreter is then its first context's */
    double idle_ms;
} WarmSpec;

/* None is called once the Warm has been freed or handed over. */
typedef struct WarmHandler {
    void (*ready)(void *arg, Warm *warm);
    /* It has failed or, with no `why`, been idle for too long. The handler frees it. */
    void (*useless)(void *arg, Warm *warm, const Error *why);
} WarmHandler;

/* With no `handler` it must be handed over at once. */
int warm_new(const WarmSpec *spec, const WarmHandler *handler, void *arg, Warm **out, Error *error);
void warm_free(Warm *warm);
bool warm_is_ready(const Warm *warm);

/* Gives `run` the sandbox, ready or not, as SandboxSupplier says. The Warm is no longer the
 * caller's. */
void warm_hand_over(Warm *warm, Run *run);
/* The same for one that is long-lived and ready. The session awaits session_start(). */
Session *warm_take_session(Warm *warm);
/* Tells a run that asked for a saved Python why it has none. `reason` follows "since". */
void warm_excuse(Run *run, const char *reason);
