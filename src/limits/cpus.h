/* Sets of CPUs as large as any kernel's. libc's own type stops at 1,024. */
#pragma once

#include <sched.h>

#include "base/macro.h"

#define CPU_IDS 8192

typedef struct Cpus {
    cpu_set_t bits[CPU_IDS / CPU_SETSIZE];
} Cpus;

static inline bool cpus_has(const Cpus *cpus, unsigned id) {
    return CPU_ISSET_S(id, sizeof *cpus, cpus->bits);
}

static inline void cpus_add(Cpus *cpus, unsigned id) {
    CPU_SET_S(id, sizeof *cpus, cpus->bits);
}

static inline void cpus_remove(Cpus *cpus, unsigned id) {
    CPU_CLR_S(id, sizeof *cpus, cpus->bits);
}

static inline unsigned cpus_count(const Cpus *cpus) {
    return (unsigned)CPU_COUNT_S(sizeof *cpus, cpus->bits);
}

/* The affinity mask of a thread, or of the caller for 0. Returns its size; 0 if there is none. */
static inline unsigned cpus_of(pid_t thread, Cpus *out) {
    return sched_getaffinity(thread, sizeof *out, out->bits) < 0 ? 0 : cpus_count(out);
}
