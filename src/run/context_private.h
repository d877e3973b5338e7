/* What context.c, which keeps the contexts, shares with context_call.c, which runs calls in them.
 */
#pragma once

#include "run/context.h"
#include "run/executor.h"

typedef struct Cell Cell;

struct Context {
    ContextInfo info;
    Sandbox *sandbox;
    TAILQ_HEAD(, Cell) cells; /* it is the first one's turn */

    Stream *stream; /* the interpreter, or NULL */
    char *own_dir;  /* its driver's, inside */
    Exit exit;
    bool exited;
    bool died_unseen; /* between calls, so the next one must tell */
    Buf line;         /* of the driver's answer, so far */
    bool skipping;    /* the rest of a line that is not wanted */
};

/* The context that `request` names or implies. */
int context_for_request(Sandbox *sandbox, const RunRequest *request, Context **out, Error *error);

/* Kills the interpreter, and with it any call in progress. */
void context_stop_interpreter(Context *context);
/* Lets the calls that are left know that the context is gone. */
void context_disown_cells(Context *context);
