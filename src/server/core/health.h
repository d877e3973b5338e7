/* Whether code can run: a sandbox must start, which is found out by starting one, and the audit log
 * must take its records. */
#pragma once

#include "run/session/session.h"

typedef struct Health {
    Engine *engine;
    Policy *policy;
    Error problem; /* either of the next two; `code` is 0 for none */
    Error start_problem, audit_problem;
    double checked_ms, audit_checked_ms;
    json_t *isolation; /* of the last probe, or NULL if that failed */
    Session *probe;    /* while one is on its way */
    SandboxWatcher watcher;
} Health;

/* Starts a probe if the verdict is old and none is on its way. However often it is called, that
 * happens only every few seconds. From the first call on, the audit log is watched too. */
void health_refresh(Health *health);
/* Something failed to start: check now. */
void health_doubt(Health *health);
void health_clear(Health *health);
