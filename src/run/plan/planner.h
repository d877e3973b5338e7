/* Works out from a policy and a runtime the plan of a sandbox, before anything is started. */
#pragma once

#include "language/runtime.h"
#include "sandbox/plan.h"
#include "system/system.h"

/* What a build step runs in, in place of the policy's image. */
typedef struct StepRoot {
    const Strv *layers; /* their ids, which the caller holds */
    const char *flat;   /* a folder that shows roughly what they do, for the planner to look in */
    const char *folder; /* gets the changes: see DiskSpec */
} StepRoot;

typedef struct PlanSpec {
    Policy *policy;
    const Runtime *runtime; /* what it is made to hold; NULL for the system's runtimes alone */
    bool long_lived, pooled, network_changes; /* as in Plan */
    const Layout *tools;                      /* further read-only files of ours, or NULL */
    const StepRoot *step_root;                /* or NULL */
} PlanSpec;

/* Chooses the backend too. A refused mount is ERROR_MOUNT_REFUSED. `out` must be empty, and needs
 * clearing even after a failure. */
int plan_draw(const Languages *languages, const Limiter *limiter, System *system,
              const PlanSpec *spec, Plan *out, Error *error);

/* The size of the scratch space in memory: `disk_mb`, unless `memory_mb` cannot hold that much. */
uint64_t scratch_bytes(const Policy *policy);
