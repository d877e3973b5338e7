/* Memory, CPU and process limits, enforced from the host. A Limiter is the best means that this
 * host offers; a LimitGroup is one sandbox's share of it. */
#pragma once

#include <event2/event.h>
#include <sys/types.h>

#include "base/error.h"

typedef struct Limiter Limiter;
typedef struct LimitGroup LimitGroup;

typedef struct Limits {
    uint64_t memory_bytes;
    double cpus;
    uint64_t processes;
    /* The name of a memfd in which a runtime keeps the code's memory, or NULL. Static. A cgroup
     * counts it anyway; the watchdog must be told. */
    const char *memory_file;
} Limits;

/* Why a sandbox with disk storage was ended. */
typedef enum DiskExcess {
    DISK_WITHIN_BOUNDS,
    DISK_OVER_LIMIT,   /* a sample found more than its size */
    DISK_UNMEASURABLE, /* its folders are nested too deeply to be sampled */
    DISK_AT_RESERVE,   /* the host's disk was nearly full */
} DiskExcess;

/* Counted from the limit group's creation. */
typedef struct Usage {
    double cpu_ms;
    uint64_t memory_peak_bytes;
    /* Now, and the most since usage was last asked for. Both are 0 where they are not known. */
    uint64_t memory_bytes, memory_recent_peak_bytes;
    uint64_t memory_kills;
    uint64_t refused_forks;
    DiskExcess disk_excess;
} Usage;

typedef struct LimiterInfo {
    const char *name;   /* cgroup2, cgroup1 or watchdog */
    bool needs_rlimits; /* the guest must bound processes and file sizes itself */
    bool limits_cpu;
    bool borrows_cgroup; /* the caller's takes no new process until limiter_free() */
    const char *advice;  /* why there is nothing better and how to get it, or NULL */
} LimiterInfo;

/* Sweeps away the empty cgroups of a hutch that died. May move this process into another cgroup, so
 * it comes before any child is started. */
int limiter_open(struct event_base *base, Limiter **out, Error *error);
void limiter_free(Limiter *limiter);
const LimiterInfo *limiter_info(const Limiter *limiter);

int limit_group_new(Limiter *limiter, const char *id, const Limits *limits, LimitGroup **out,
                    Error *error);
/* Once its processes have gone. */
void limit_group_free(LimitGroup *limit_group);

#define CGROUP_FDS_MAX 4

/* How a single-threaded process enters, without the global lock that writing an id would take. The
 * descriptors are the limit group's until limit_group_entered(). */
typedef struct CgroupFds {
    int dir;                   /* v2: for CLONE_INTO_CGROUP; else -1 */
    int tasks[CGROUP_FDS_MAX]; /* v1: write "0" to each */
    size_t task_count;
} CgroupFds;

const CgroupFds *limit_group_fds(const LimitGroup *limit_group);
/* `root` is inside, and all that the limit group is to hold descends from it. */
void limit_group_entered(LimitGroup *limit_group, pid_t root);
void limit_group_usage(LimitGroup *limit_group, Usage *out);
/* Kills what it can and lifts the CPU limit, since a throttled process cannot even die. */
void limit_group_kill(LimitGroup *limit_group);
