/* Runs the virtual machine monitor in a sandbox of its own, in case a guest takes it over. */
#pragma once

#include <sys/types.h>

#include "backend/microvm/disk/disk.h"
#include "backend/microvm/monitor.h"
#include "limits/limiter.h"

typedef struct JailSpec {
    MonitorSetup monitor;        /* with the host's paths; the jail provides `disk` and `share` */
    const Layout *layout;        /* the guest's, or NULL for a guest that will be given none */
    Disk disk;                   /* with VOLUME_USR and `stale`; the jail fills in the rest */
    const CgroupFds *cgroup_fds; /* or NULL */
    int log;                     /* for what the programs in it have to say */
} JailSpec;

/* Sets `*pid`, even when it fails later, to the jail's PID 1, whose exit ends everything in the
 * jail. */
int jail_start(const JailSpec *spec, pid_t *pid, Error *error);
