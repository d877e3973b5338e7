/* A run on a tenant's behalf: it waits for admission, holds its box, and is counted. */
#pragma once

#include "run/run.h"
#include "server/core/box.h"

/* Only `done` and `refused` are needed; one of them is the last. Any may release the run. */
typedef struct TenantRunHandler {
    void (*started)(void *arg); /* it will not be refused */
    void (*output)(void *arg, unsigned lane, const void *data, size_t size);
    void (*done)(void *arg, Result *result); /* it may result_take() */
    void (*refused)(void *arg, const Error *why);
    /* As RunHandler's. */
    void (*spawned)(void *arg, uint32_t pid);
    void (*wants_input)(void *arg);
    void (*displayed)(void *arg, json_t *bundle, bool is_main);
} TenantRunHandler;

/* Takes the contents of `request` and fills in its `who`. `box` is NULL for a one-shot run. No
 * callback comes from inside this call. */
TenantRun *tenant_run_start(Service *service, Tenant *tenant, Box *box, RunRequest *request,
                            const TenantRunHandler *handler, void *arg);
/* Every run must be released. This cancels it if need be; no callback follows. NULL is accepted. */
void tenant_run_release(TenantRun *run);
void tenant_run_pause_output(TenantRun *run, bool paused);
/* NULL before `started`, and from `done` on. */
Run *tenant_run_engine_run(const TenantRun *run);
/* Gives back the place among the runs that a run in a box took. Its memory stays promised. */
void tenant_run_to_background(TenantRun *run);

/* For a server that is stopping: each ends with `done` or `refused`. */
void tenant_run_cancel_all(Service *service);
/* Gives the sandbox of each one-shot run that has one. */
void tenant_runs_visit_one_shot(Service *service, void (*visit)(void *arg, Sandbox *sandbox),
                                void *arg);
