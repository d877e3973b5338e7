/* Lends runs the caches of language/caches.h. One that is missing is built first, by a run of our
 * own code in a sandbox that sees nothing of the request. A cache is only ever a saving: without
 * it, the run goes ahead. */
#pragma once

#include "run/state.h"

typedef struct CacheLoan CacheLoan;

/* NULL if the run has no use for one. run_wake() is called when a build that it waits for ends. */
CacheLoan *cache_loan_new(Engine *engine, Run *run);
/* These accept NULL. */
bool cache_loan_waits(const CacheLoan *loan);
/* Adds files to the request, or a first step to the runtime, that put the cache in the home. */
void cache_loan_apply(const CacheLoan *loan, RunRequest *request, Runtime *runtime);
/* A build that nobody waits for any more is cancelled. */
void cache_loan_free(CacheLoan *loan);
