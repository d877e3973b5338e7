/* A sandbox with what runs need around it: its packages and its persistent interpreters. A one-shot
 * run has a session to itself; the runs of a long-lived sandbox share one. */
#pragma once

#include "run/plan/planner.h"
#include "run/session/context.h"
#include "run/session/helper_order.h"
#include "run/session/origin.h"
#include "sandbox/ports.h"
#include "store/change_set.h"

typedef struct SessionSpec {
    PlanSpec plan;
    const char *id;         /* that of a sandbox which it replaces, or NULL */
    const Strv *packages;   /* or NULL. The sandbox is provisioning until they are installed */
    Policy *package_policy; /* by which they are; NULL for its own */
    SandboxOrigin origin;
    const char *who;   /* whose a project's changes are; NULL for a trial, in which nothing runs */
    Snapshot *from;    /* or NULL */
    bool can_be_saved; /* as any that is long-lived can */
    bool saves_python; /* its pooled interpreter is to save itself */
    const char *saved_python; /* or NULL: a folder of such, for it to start from */
} SessionSpec;

typedef struct Session {
    Engine *engine;
    Sandbox *sandbox; /* watch it to hear `ready` and `gone` */
    Contexts *contexts;
    Ports ports;
    Strv held_packages; /* see PackageSupplier */
    /* The caller's to set and to clear: hears each line of an installer, safe to print. */
    void (*progress)(void *arg, const char *line);
    void *progress_arg;
    /* With a project, its changes are summed up once the sandbox has gone. The caller may set
     * `sealed` to hear of that, with `progress_arg`, for as long as `changes.path` is not NULL. */
    ChangeSet changes;
    HelperAnswer *sealed;
    bool is_replaced; /* the caller's to set: another will take over its id and its change set */
    Origin origin;

    unsigned references;
    bool start_wanted, gone;
    Packages *packages;         /* held in their cache until the sandbox has gone */
    struct LayerJob *layer_job; /* while the image is being given layers */
    SandboxWatcher watcher;
} Session;

/* Draws the plan, orders the packages and makes the sandbox, which waits for session_start(). Fails
 * at once for what the policy alone decides, such as a refused mount. */
int session_new(Engine *engine, const SessionSpec *spec, Session **out, Error *error);
/* Opens the ports of its policy's `publish`. */
int session_publish(Session *session, Error *error);
void session_start(Session *session);
Session *session_ref(Session *session);
/* Releasing the last reference kills the sandbox. NULL is accepted. */
void session_unref(Session *session);

/* Frees, in the background, the snapshots that nothing refers to. */
void session_sweep_snapshots(Engine *engine);
