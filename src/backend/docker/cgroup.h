/* The cgroup that an engine made for a container: checked and measured, never written. */
#pragma once

#include "limits/cgroup.h"

enum { CONTROLS_MEMORY, CONTROLS_PIDS, CONTROLS_CPU, CONTROLS_CPU_TIME, CONTROLS_COUNT };

/* Ready when zeroed. */
typedef struct ContainerCgroup {
    unsigned version; /* 1 or 2; 0 until it is open */
    CgroupHome of[CONTROLS_COUNT];
} ContainerCgroup;

/* Fails unless `pid` is in a cgroup named after `container` that holds it to `limits`. Engines
 * drop a limit that they cannot apply, with no more than a warning. */
int container_cgroup_open(ContainerCgroup *cgroup, pid_t pid, const char *container,
                          const Limits *limits, Error *error);
/* Leaves alone what it cannot read, as when the container has been removed. */
void container_cgroup_usage(const ContainerCgroup *cgroup, Usage *usage);
void container_cgroup_close(ContainerCgroup *cgroup);
