/* hutch-init as the first process of a virtual machine. */
#pragma once

#include "base/error.h"
#include "confine/launch/handover.h"

int vm_enter(Handover *out, Error *error);

/* How often the machine's own kernel has enforced each limit. Zeros anywhere else. */
typedef struct LimitCounts {
    uint64_t memory_kills, refused_forks;
} LimitCounts;

LimitCounts vm_limit_counts(void);
