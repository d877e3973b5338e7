/* One sandbox, from start to gone. Its life only moves forward, and one that misbehaves is
 * destroyed, never repaired. Work in it is done by streams: see sandbox/process.h, sandbox/files.h
 * and, for the rest, sandbox_open(). */
#pragma once

#include <sys/queue.h>

#include "audit/audit.h"
#include "backend/native/template.h"
#include "base/loop/worker.h"
#include "sandbox/plan.h"
#include "wire/mux.h"

typedef struct Sandbox Sandbox;

/* What the sandboxes of one process share. It owns none of it. */
typedef struct Supervisor {
    struct event_base *base;
    Workers *workers;
    Limiter *limiter;
    Audit *audit;
    struct ProxyProcess *proxy;
    Disks *disks;
    size_t sandbox_count; /* not yet gone */
    /* May be NULL. Hears of a host that no rule allows. True holds its lookups until
     * sandbox_resume_lookups(). */
    bool (*asks)(void *arg, Sandbox *sandbox, const char *host);
    void *asks_arg;
} Supervisor;

typedef enum SandboxState {
    SANDBOX_PROVISIONING,
    SANDBOX_READY,
    SANDBOX_TEARDOWN,
    SANDBOX_GONE,
} SandboxState;

/* What a start takes from this process, and so cannot be part of a plan. Each may be NULL. */
typedef struct SandboxOrigin {
    Template *template; /* its code is to be a fork of this */
    /* Pipes that the code gets as descriptors 0 and 1 in place of lanes; either may be -1. They
     * stay the caller's, and open until the sandbox is ready. */
    const int *pipes;
    /* With disk storage: a folder to use as the disk, as in DiskSpec. The path stays the caller's.
     */
    const char *disk_folder;
    /* Called once it is confined. STREAM_LOAD can be opened from then on, but it is not ready until
     * sandbox_filled(). */
    void (*fill)(void *arg);
    void *fill_arg;
} SandboxOrigin;

/* Any member may be NULL. Watchers are told newest first, so that whatever was built on top hears
 * of an end before what it stands on. A callback may release the sandbox, add or remove any
 * watcher, or cause another notification. One that is added meanwhile is not told. */
typedef struct SandboxWatcher {
    void (*ready)(void *arg);
    /* `kind` is "network", "syscall" or "command". `hint` may be NULL. */
    void (*denied)(void *arg, const char *kind, const char *target, const char *hint);
    /* Nothing of it runs any more, and all its streams have closed. `why` is NULL after
     * sandbox_kill(), else what went wrong: a start that failed for good, or a guest that died. */
    void (*gone)(void *arg, const Error *why);
    void *arg;
    void (*released)(void *arg); /* from a hold */
    uint64_t memory_peak_bytes;  /* each sandbox_usage() raises it to the recent peak */
    LIST_ENTRY(SandboxWatcher) link;
} SandboxWatcher;

typedef struct Isolation {
    const char *backend;
    const LimiterInfo *limits;
    Confinement guest;
    bool id_range; /* its accounts have ids of their own */
    bool on_disk, disk_is_sampled;
    bool processes_by_rlimit; /* so a refused fork is not counted */
    json_t *details;          /* the backend's, or NULL; valid as long as the sandbox */
} Isolation;

/* Takes the contents of `plan`. The caller holds the one reference. */
int sandbox_new(Supervisor *supervisor, const char *id, Plan *plan, const SandboxOrigin *origin,
                Sandbox **out, Error *error);
/* Starts the guest, and retries a start that fails for a passing reason. Watchers hear `ready` or
 * `gone`. */
void sandbox_start(Sandbox *sandbox);
/* From `fill`, for one that is made ahead. Streams can be opened, but it becomes ready only at the
 * next sandbox_start(). */
void sandbox_stand_by(Sandbox *sandbox);
Sandbox *sandbox_ref(Sandbox *sandbox);
/* Releasing the last reference kills it. */
void sandbox_unref(Sandbox *sandbox);
/* Ends everything inside. Streams close with ERROR_SANDBOX_GONE, then watchers hear `gone`. */
void sandbox_kill(Sandbox *sandbox);

void sandbox_filled(Sandbox *sandbox);
/* For a snapshot: from HOLD_RUNS on no run begins, and from HOLD_STREAMS on a new stream waits. */
typedef enum SandboxHold { HOLD_NOTHING, HOLD_RUNS, HOLD_STREAMS } SandboxHold;
void sandbox_hold(Sandbox *sandbox, SandboxHold hold);
bool sandbox_is_held(const Sandbox *sandbox);

/* Stops every process of a ready sandbox. Until sandbox_resume(), only STREAM_SAVE can be opened.
 * `frozen` follows once they have stopped or the sandbox has ended, unless it is resumed first. */
int sandbox_pause(Sandbox *sandbox, void (*frozen)(void *arg), void *arg, Error *error);
void sandbox_resume(Sandbox *sandbox);
/* -EBUSY while it is paused. */
int sandbox_check_running(const Sandbox *sandbox, Error *error);

/* Replaces the rules, pins and credentials of a ready sandbox with a copy of `network`, which the
 * caller has checked against its ceiling. Open connections are cut and leases revoked. */
int sandbox_set_network(Sandbox *sandbox, const Network *network, Error *error);
/* The same for one that differs in its rules alone. If it only adds some, connections go on. */
int sandbox_set_rules(Sandbox *sandbox, const Network *network, Error *error);
void sandbox_resume_lookups(Sandbox *sandbox, const char *host);
/* The policy's, until it has been replaced. */
const Network *sandbox_network(const Sandbox *sandbox);
/* A copy of the allowed name that the code looked up last, if it did so after that clock_ms() and
 * has not connected to it since. Otherwise NULL. */
char *sandbox_unreached_host(const Sandbox *sandbox, double since_ms);

/* The watcher's memory is the caller's, who must remove it before releasing the sandbox. */
void sandbox_watch(Sandbox *sandbox, SandboxWatcher *watcher);
void sandbox_unwatch(Sandbox *sandbox, SandboxWatcher *watcher);

const char *sandbox_id(const Sandbox *sandbox);
Supervisor *sandbox_supervisor(const Sandbox *sandbox);
const Backend *sandbox_backend(const Sandbox *sandbox);
SandboxState sandbox_state(const Sandbox *sandbox);
Policy *sandbox_policy(const Sandbox *sandbox);
/* What every process in it starts with: ours, the runtimes', then the policy's. */
const Strv *sandbox_env(const Sandbox *sandbox);
/* See plan_cwd(). */
const char *sandbox_cwd(const Sandbox *sandbox, const Policy *policy);
/* Once it has been ready. */
const Isolation *sandbox_isolation(const Sandbox *sandbox);
/* Also when it has gone. */
void sandbox_usage(Sandbox *sandbox, Usage *out);

/* Opens a stream of wire/messages.h. NULL, with `error` set, unless the sandbox is ready. */
Stream *sandbox_open(Sandbox *sandbox, StreamKind kind, const Buf *request,
                     const StreamHandler *handler, void *arg, Error *error);

/* Tells the watchers. */
void sandbox_report_denial(Sandbox *sandbox, const char *kind, const char *target,
                           const char *hint);
/* As sandbox_kill(), for a guest that has misbehaved. Watchers hear `why`. */
void sandbox_fail(Sandbox *sandbox, const Error *why);
