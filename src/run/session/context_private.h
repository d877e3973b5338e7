/* What context.c, which keeps the contexts, shares with cell.c, which runs code in them. */
#pragma once

#include "run/session/context.h"
#include "sandbox/process.h"

typedef struct Cell Cell;

struct Context {
    ContextInfo info;
    Contexts *owner;
    Sandbox *sandbox;
    TAILQ_HEAD(, Cell) cells; /* it is the first one's turn */

    Process *interpreter; /* or NULL */
    char *own_dir;        /* its driver's, inside */
    char *user;           /* the policy's, when it was started */
    bool died_unseen;     /* between calls, so the next one must tell */
    Buf line;             /* of the driver's answer, so far */
    bool skipping;        /* the rest of a line that is not wanted */

    /* From a snapshot, until the first call. Each may be NULL. */
    char *memory; /* the name of its file in SANDBOX_SAVED */
    char *lost;   /* why it has none */
    struct ContextSaver *saver;

    struct event *unused; /* if it was started ahead: a timer, until its first call */
};

/* Kills the interpreter, and with it any call in progress. */
void context_stop_interpreter(Context *context);
/* Lets the calls that are left know that the context is gone. */
void context_disown_cells(Context *context);
void context_mark_unused(Context *context);
