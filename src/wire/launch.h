/* How the native backend starts `hutch-init native`, before there is a channel to speak of.
 *
 * The channel is descriptors 0 and 1, and LAUNCH_FD is a packet socket. The engine sends one packet
 * there: a LaunchRequest with a file holding the Layout, then the cgroups' descriptors. It gets
 * LaunchReports back until the socket closes, which is before any code can run. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"
#include "wire/layout.h"

#define LAUNCH_FD 3
/* With `pipes`, this and the next are for COMMAND_OWN_INPUT and COMMAND_OWN_OUTPUT. */
#define LAUNCH_PIPES_FD 4

typedef struct LaunchRequest {
    bool cgroup2; /* the one cgroup descriptor is a v2 folder, not a v1 `tasks` file */
    /* The code is to be a fork (wire/fork.h). A second packet brings the template's user namespace,
     * its socket, and a file of each cgroup to write "0" to. */
    bool forked;
    bool pipes;
    char disk[PATH_MAX]; /* for a Layout with `disk_bytes`: see confine/disk.h */
} LaunchRequest;

typedef struct LaunchReport {
    pid_t pid; /* the sandbox's PID 1, which is the engine's child; or 0 with an error */
    Error error;
} LaunchReport;

/* `hutch-init runsc` starts in the same way, and expects these in its Layout. */
#define RUNSC_PROGRAM "/runsc"
#define RUNSC_STATE "/state"                /* an empty folder */
#define RUNSC_WHOLE_PROC "/whole-proc"      /* another */
#define RUNSC_ROOT NESTED_ROOT              /* what the code sees as / */
#define RUNSC_HAS_PROJECT "/bundle/project" /* there if a mount is MOUNT_OVERLAID */
#define RUNSC_ARGUMENTS "/bundle/command"   /* one to a line, from argv[0] on */

/* What `hutch-init container` writes to standard error first, to say that the container runs. */
#define CONTAINER_GREETING "hutch-init: started\n"
