/* One sandbox, from start to gone. Its life only moves forward, and one that misbehaves is
 * destroyed, never repaired. Work in it is done by streams: see run/run.h, sandbox/files.h and,
 * for the rest, sandbox_open(). */
#pragma once

#include <sys/queue.h>

#include "backend/native/template.h"
#include "language/runtime.h"
#include "run/engine.h"
#include "wire/messages.h"
#include "wire/mux.h"

typedef struct Sandbox Sandbox;

typedef enum SandboxState {
    SANDBOX_PROVISIONING,
    SANDBOX_READY,
    SANDBOX_TEARDOWN,
    SANDBOX_GONE,
} SandboxState;

typedef struct SandboxSpec {
    Policy *policy;
    const Runtime *runtime; /* what it is made to hold; NULL for the system's runtimes alone */
    bool long_lived;
    bool held; /* it does not start before a sandbox_release_start() */
    /* Whatever its rules are now, it trusts the proxy's CA, for sandbox_set_network(). */
    bool network_changes;
    bool pooled;          /* it is made ahead of its run */
    Template *template;   /* if so, its code may be a fork of this */
    const char *id;       /* that of a sandbox which it replaces, or NULL */
    const Strv *packages; /* or NULL. It is provisioning until they have been installed */
    const Layout *tools;  /* further read-only files of ours, or NULL */
    const int *pipes;     /* as in RunRequest; they stay open until it is ready */
} SandboxSpec;

/* Any member may be NULL. A callback may release the sandbox or remove any watcher. */
typedef struct SandboxWatcher {
    void (*ready)(void *arg);
    /* `kind` is "network", "syscall" or "command". `hint` may be NULL. */
    void (*denied)(void *arg, const char *kind, const char *target, const char *hint);
    /* Nothing of it runs any more, and all its streams have closed. `why` is NULL after
     * sandbox_kill(), else what went wrong: a start that failed for good, or a guest that died. */
    void (*gone)(void *arg, const Error *why);
    void *arg;
    /* A line from an installer, safe to print. This one must not release the sandbox. */
    void (*progress)(void *arg, const char *line);
    LIST_ENTRY(SandboxWatcher) link;
} SandboxWatcher;

typedef struct Isolation {
    const char *backend;
    const LimiterInfo *limits;
    Confinement guest;
    bool processes_by_rlimit; /* so a refused fork is not counted */
    json_t *details;          /* the backend's, or NULL; valid as long as the sandbox */
} Isolation;

/* Begins provisioning, and retries a start that fails for a passing reason. Fails at once for what
 * the policy alone decides, such as a refused mount. The caller holds the one reference. */
int sandbox_new(Engine *engine, const SandboxSpec *spec, Sandbox **out, Error *error);
Sandbox *sandbox_ref(Sandbox *sandbox);
/* Releasing the last reference kills it. */
void sandbox_unref(Sandbox *sandbox);
/* Ends everything inside. Streams close with ESHUTDOWN, then watchers hear `gone`. */
void sandbox_kill(Sandbox *sandbox);

/* For what is set up during sandbox_new() and must be finished before the guest starts. */
void sandbox_hold_start(Sandbox *sandbox);
void sandbox_release_start(Sandbox *sandbox);
/* For packages/packages.h. */
Strv *sandbox_held_packages(Sandbox *sandbox);

/* Replaces the rules, pins and credentials of a ready sandbox with a copy of `network`, which the
 * caller has checked against its ceiling. Open connections are cut and leases revoked. */
int sandbox_set_network(Sandbox *sandbox, const Network *network, Error *error);
/* The policy's, until it has been replaced. */
const Network *sandbox_network(const Sandbox *sandbox);

/* The watcher's memory is the caller's, who must remove it before releasing the sandbox. */
void sandbox_watch(Sandbox *sandbox, SandboxWatcher *watcher);
void sandbox_unwatch(Sandbox *sandbox, SandboxWatcher *watcher);

const char *sandbox_id(const Sandbox *sandbox);
Engine *sandbox_engine(const Sandbox *sandbox);
SandboxState sandbox_state(const Sandbox *sandbox);
Policy *sandbox_policy(const Sandbox *sandbox);
/* What every process in it starts with: ours, the runtimes', then the policy's. */
const Strv *sandbox_env(const Sandbox *sandbox);
/* Once it has been ready. */
const Isolation *sandbox_isolation(const Sandbox *sandbox);
/* Also when it has gone. */
void sandbox_usage(Sandbox *sandbox, Usage *out);

/* Its persistent interpreters, which run/context.c keeps and it frees. */
typedef struct Contexts Contexts;
Contexts **sandbox_contexts(Sandbox *sandbox);
void contexts_free(Contexts *contexts);

/* Opens a stream of wire/messages.h. NULL, with `error` set, unless the sandbox is ready. */
Stream *sandbox_open(Sandbox *sandbox, StreamKind kind, const Buf *request,
                     const StreamHandler *handler, void *arg, Error *error);

/* Tells the watchers. */
void sandbox_report_denial(Sandbox *sandbox, const char *kind, const char *target,
                           const char *hint);
/* As sandbox_kill(), for a guest that has misbehaved. Watchers hear `why`. */
void sandbox_fail(Sandbox *sandbox, const Error *why);
