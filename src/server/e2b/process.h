/* A command or terminal. It belongs to its sandbox, not to the call that started it. */
#pragma once

#include "server/core/tenant_run.h"
#include "server/e2b/sandbox.h"

typedef struct Follower Follower;
typedef struct Feeder Feeder;

struct Process {
    E2bSandbox *e2b;
    TenantRun *run;
    uint32_t pid;   /* inside the sandbox; 0 until it has started */
    json_t *config; /* as it was asked for */
    char *tag;      /* or NULL */
    bool terminal;
    bool input_open, wants_input;
    struct event *settling;
    LIST_HEAD(, Follower) followers;
    TAILQ_HEAD(, Feeder) feeders; /* whose input waits, in order */
    TAILQ_ENTRY(Process) link;
};

/* The running process that the member `process` of `message` names. -ENOENT if there is none. */
int process_select(const E2bSandbox *e2b, const json_t *message, Process **out, Error *error);
/* The same for a unary call; NULL once that has been refused. */
Process *process_for(Call *call);

/* In input.c. Hands waiting input over for as long as the process wants it. */
void feeders_advance(Process *process);
void feeders_fail(Process *process, const Error *why);
