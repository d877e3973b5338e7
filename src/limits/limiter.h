/* Memory, CPU and process limits, enforced from the host. A Limiter is the best means that this
 * host offers; a Cage is one sandbox's share of it. */
#pragma once

#include <event2/event.h>
#include <sys/types.h>

#include "base/error.h"

typedef struct Limiter Limiter;
typedef struct Cage Cage;

typedef struct Limits {
    uint64_t memory_bytes;
    double cpus;
    uint64_t processes;
    /* The name of a memfd in which a runtime keeps the code's memory, or NULL. Static. A cgroup
     * counts it anyway; the watchdog must be told. */
    const char *memory_file;
} Limits;

/* Counted from the cage's creation. */
typedef struct Usage {
    double cpu_ms;
    uint64_t memory_peak_bytes;
    uint64_t memory_kills;
    uint64_t refused_forks;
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

int cage_new(Limiter *limiter, const char *id, const Limits *limits, Cage **out, Error *error);
/* Once its processes have gone. */
void cage_free(Cage *cage);

#define CAGE_DOORS_MAX 4

/* How a single-threaded process enters, without the global lock that writing an id would take. The
 * descriptors are the cage's until cage_entered(). */
typedef struct CageDoors {
    int dir;                   /* v2: for CLONE_INTO_CGROUP; else -1 */
    int tasks[CAGE_DOORS_MAX]; /* v1: write "0" to each */
    size_t task_count;
} CageDoors;

const CageDoors *cage_doors(const Cage *cage);
/* `root` is inside, and all that the cage is to hold descends from it. */
void cage_entered(Cage *cage, pid_t root);
void cage_usage(Cage *cage, Usage *out);
/* Kills what it can and lifts the CPU limit, since a throttled process cannot even die. */
void cage_kill(Cage *cage);
