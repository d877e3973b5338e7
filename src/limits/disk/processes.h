/* A sandbox's processes as the host's /proc shows them, and the space that they hold without a
 * name. */
#pragma once

#include <sys/types.h>

#include "base/macro.h"

typedef struct Processes {
    pid_t *ids;
    size_t count;
    uint64_t cpu_ns; /* of them all, when they were found */
} Processes;

/* Replaces the list with `init` and its descendants. */
void processes_find(Processes *processes, pid_t init);
/* Whether any has run since. If none has, none has written or started another. */
bool processes_have_run(const Processes *processes);
/* The size of the deleted files that they have open, other than those in memory. */
uint64_t processes_deleted_bytes(const Processes *processes);
