/* A session's ties to snapshots: the one that it starts from, and what it takes to save another. */
#pragma once

#include "run/session/engine.h"
#include "run/session/tree_pipe.h"
#include "store/snapshot.h"

#define MEMORY_RESTORER RUNTIME_LIB "/memory_restore"

/* Ready when zeroed. */
typedef struct Origin {
    Snapshot *from; /* or NULL. Held until the sandbox has gone */
    Strv bases;     /* the host's folders that its unchanged files are in, lowest first */
    char *latest;   /* the id of the last snapshot that was taken of it, or NULL */
    SaveRequest files;

    json_t *unloaded; /* the parts of `from` that cannot be mounted; NULL if there are none */
    Sandbox *sandbox;
    TreePipe *pipe;
    Stream *stream;
} Origin;

/* Whether a sandbox under `policy` can start from it. */
int origin_check(const Snapshot *from, const Policy *policy, Error *error);
/* For a plan that is otherwise finished. `from` may be NULL. */
int origin_add_to_plan(Origin *origin, Snapshot *from, Plan *plan, Error *error);
/* What an interpreter needs to save itself; and to be restored from within the host's `folder`. */
void origin_add_saver(Plan *plan);
void origin_add_restorer(Plan *plan, const char *folder);
/* A SandboxOrigin's `fill`, for where there is something `unloaded`. Set `sandbox` first. */
void origin_load(void *arg);
/* Once the sandbox has gone. Returns whether that has left `from` as garbage. */
bool origin_clear(Origin *origin);
