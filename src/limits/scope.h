/* Asking systemd for a cgroup that hutch may manage. */
#pragma once

#include "base/error.h"

/* Zero is no limit. */
typedef struct ScopeLimits {
    uint64_t memory_bytes;
    uint64_t tasks;
    uint64_t cpu_us_per_s;
} ScopeLimits;

/* Moves this process from the cgroup `from` into a new delegated scope called `unit`, which lasts
 * until it is empty. Blocks, for ten seconds at most. */
int scope_enter(const char *unit, const char *from, const ScopeLimits *limits, Error *error);
