/* The server's counters. No label comes from a client, so their number is bounded and no tenant
 * learns of another. */
#pragma once

#include "run/result.h"

#define DURATION_BUCKETS 12

extern const double BUCKET_SECONDS[DURATION_BUCKETS];

typedef struct Metrics {
    uint64_t runs[STATUS_SANDBOX_ERROR + 1];
    uint64_t run_durations[DURATION_BUCKETS]; /* cumulative */
    double run_seconds, run_cpu_seconds;
    uint64_t runs_refused, sandboxes_created;
    json_t *requests, *denials; /* labels to count */
} Metrics;

void metrics_count_run(Metrics *metrics, const Result *result);
void metrics_count_request(Metrics *metrics, const char *method, const char *route, int status);
void metrics_clear(Metrics *metrics);
