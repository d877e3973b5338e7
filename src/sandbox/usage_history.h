/* What a sandbox has used over the last hour, sampled every few seconds. */
#pragma once

#include "sandbox/sandbox.h"

typedef struct UsageSample {
    double time;           /* seconds since 1970 */
    double cpus;           /* that were busy, on average, since the sample before */
    uint64_t memory_bytes; /* 0 where the backend does not tell */
} UsageSample;

typedef struct UsageHistory UsageHistory;

/* The sandbox must outlive it. */
UsageHistory *usage_history_new(Sandbox *sandbox);
/* NULL is accepted. */
void usage_history_free(UsageHistory *history);
/* Oldest first, and valid until the loop runs again. A ready sandbox has at least one. */
const UsageSample *usage_history_read(UsageHistory *history, size_t *count);
