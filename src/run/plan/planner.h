/* Works out from a policy and a runtime the plan of a sandbox, before anything is started. */
#pragma once

#include "language/runtime.h"
#include "sandbox/plan.h"
#include "system/system.h"

typedef struct PlanSpec {
    Policy *policy;
    const Runtime *runtime; /* what it is made to hold; NULL for the system's runtimes alone */
    bool long_lived, pooled, network_changes; /* as in Plan */
    const Layout *tools;                      /* further read-only files of ours, or NULL */
} PlanSpec;

/* Chooses the backend too. A refused mount is ERROR_MOUNT_REFUSED. `out` must be empty, and needs
 * clearing even after a failure. */
int plan_draw(const Languages *languages, const Limiter *limiter, System *system,
              const PlanSpec *spec, Plan *out, Error *error);

/* The size of the scratch space in memory: `disk_mb`, unless `memory_mb` cannot hold that much. */
uint64_t scratch_bytes(const Policy *policy);
