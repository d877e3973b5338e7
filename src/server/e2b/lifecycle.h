/* How a sandbox starts, pauses and resumes. One that is paused with its memory is stopped where it
 * is, and is saved to the disk after the config's `pause_in_memory_s` or when the server stops. One
 * that is paused without is saved at once. */
#pragma once

#include "server/core/work/transition.h"
#include "server/e2b/sandbox.h"

/* For every box of this front end's: a new one, a fork, or one that resumes from the disk. */
SpecAdapter e2b_adapt_spec;
/* Counts from now. */
void e2b_set_life(E2bSandbox *e2b, double timeout_s);

/* For a running one that is in no transition. It answers `call`, which is NULL for a pause on
 * timeout. One that cannot be stopped goes on as it was, or ends if its time is up. One that stops
 * and cannot be saved stays paused in memory. */
void e2b_begin_pause(E2bSandbox *e2b, bool keeps_memory, Call *call);
/* When one that is paused, and has these notes, is to be deleted; 0 for never. */
double e2b_retention_end(const json_t *notes);
/* After the notes' `retention_s` has changed. */
void e2b_renew_retention(E2bSandbox *e2b);
/* For one that is paused in memory and in no transition. */
int e2b_resume(E2bSandbox *e2b, double timeout_s, Error *error);

/* For traffic that has been let in. Succeeds if the sandbox is running, or has resumed by itself.
 * If it is saved that takes a while, and the caller is told to try again. */
int e2b_wake(E2bSandbox *e2b, Error *error);
int e2b_wake_saved(Service *service, Tenant *tenant, Snapshot *saved, Error *error);
