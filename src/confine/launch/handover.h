/* What the process that built a sandbox leaves for hutch-init to serve it with. */
#pragma once

#include <fcntl.h>

/* Each is a close-on-exec descriptor, or -1. */
typedef struct Handover {
    int oom_score;   /* see open_oom_score() */
    int host_stat;   /* see open_host_stat() */
    int pipes[2];    /* for COMMAND_OWN_INPUT and COMMAND_OWN_OUTPUT */
    int fork_socket; /* the other end of FORK_REPLY, if the code is to be a fork of a template */
    int proc;        /* with a writable root: see root_inside_open_proc() */
} Handover;

#define HANDOVER_NONE {-1, -1, {-1, -1}, -1, -1}

/* PID 1 must open this before it changes its uid and root, after which it could not write to it. */
static inline int open_oom_score(void) {
    return open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
}

/* The times of the host's CPUs, which the sandbox's own /proc/stat leaves out. */
static inline int open_host_stat(void) {
    return open("/proc/stat", O_RDONLY | O_CLOEXEC);
}
