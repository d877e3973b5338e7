/* One sandbox that is made ahead of its run, with or without its interpreter. */
#pragma once

#include "run/executor.h"

typedef struct Warm Warm;

typedef struct WarmSpec {
    Engine *engine;
    Policy *policy;
    const Runtime *runtime;
    const Strv *preload;
    bool interpreter;   /* start it too, and hold it just before it opens the code's file */
    Template *template; /* by forking this, unless NULL */
    double idle_ms;
} WarmSpec;

/* None is called once the Warm has been freed or handed over. */
typedef struct WarmHandler {
    void (*ready)(void *arg, Warm *warm);
    /* It has failed or, with no `why`, been idle for too long. The handler frees it. */
    void (*useless)(void *arg, Warm *warm, const Error *why);
} WarmHandler;

int warm_new(const WarmSpec *spec, const WarmHandler *handler, void *arg, Warm **out, Error *error);
void warm_free(Warm *warm);
bool warm_is_ready(const Warm *warm);

/* Gives `run` the sandbox, ready or not, as SandboxSupplier says. The Warm is no longer the
 * caller's. */
void warm_hand_over(Warm *warm, Run *run);

/* How such an interpreter is started, given its sandbox's environment, and what it is told first.
 */
int warm_command(const WarmSpec *spec, const Strv *env, Command *out, Error *error);
void warm_put_preparation(const WarmSpec *spec, const Strv *env, Buf *request);
