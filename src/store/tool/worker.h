/* Children of hutch-image, none of which outlives it. */
#pragma once

#include "base/json.h"

/* Runs in the child, with no descriptors but the standard ones. It may leave an object in `result`.
 */
typedef int WorkerJob(const void *arg, json_t **result, Error *error);

/* Runs `job` in a forked child whose standard input is `input`, or nothing for -1. Shows its
 * progress, and waits for it. `result` may be NULL, and is no more to be trusted than what the job
 * has read. */
int worker_run(WorkerJob *job, const void *arg, int input, json_t **result, Error *error);

/* In a job. `total` is 0 if it is not known. */
void worker_progress(const char *step, uint64_t done, uint64_t total);
/* In a job, after each change of credentials, which makes the kernel forget the parent. */
int worker_follow_parent(Error *error);

/* Starts a program with our environment, which gets `death_signal` if we end first. */
pid_t worker_start_program(const char *const *argv, int out, int err, int death_signal,
                           Error *error);
