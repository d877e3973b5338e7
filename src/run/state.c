#include "run/state.h"

#include <math.h>

#include "backend/level.h"
#include "base/host.h"
#include "base/loop/timer.h"

/* How often a run's CPU time is read: so many times in its timeout, within these bounds. */
#define READINGS 16
#define READING_MIN_MS 20.0
#define READING_MAX_MS 1000.0

double run_time_left_ms(const Run *run) {
    double timeout_s = run->request.policy->timeout_s;
    return timeout_s > 0 ? timeout_s * 1000 - stopwatch_elapsed_ms(&run->stopwatch) : INFINITY;
}

static double read_cpu_ms(const Run *run) {
    Usage usage;
    sandbox_usage(run->sandbox, &usage);
    return usage.cpu_ms;
}

static double cpu_left_ms(const Run *run, double cpu_ms) {
    double limit_s = run->request.policy->cpu_s;
    return limit_s > 0 ? limit_s * 1000 - (cpu_ms - run->stopwatch.first.cpu_ms) : INFINITY;
}

static void set_next_check(Run *run, double cpu_ms) {
    const Stopwatch *watch = &run->stopwatch;
    double in_ms = run_time_left_ms(run) / watch->pace;
    if (watch->waited_ms < watch->waited_max_ms) {
        double share_ms = run->request.policy->timeout_s * 1000 / READINGS;
        in_ms = fmin(in_ms, fmin(fmax(share_ms, READING_MIN_MS), READING_MAX_MS));
    }
    in_ms = fmin(in_ms, fmax(cpu_left_ms(run, cpu_ms) / ceil(watch->cpus), READING_MIN_MS));
    if (isfinite(in_ms))
        timer_set(run->timer, fmax(in_ms, 1));
}

/* A level's limit on a sandbox's life is in wall time. */
static double longest_wait_ms(const Policy *policy) {
    double most_s = policy->fair_timeout ? policy->timeout_s * (STOPWATCH_STRETCH_MAX - 1) : 0;
    unsigned lifetime_s = level_lifetime_s(policy);
    return (lifetime_s ? fmin(most_s, fmax(lifetime_s - policy->timeout_s, 0)) : most_s) * 1000;
}

void run_start_clock(Run *run) {
    const Policy *policy = run->request.policy;
    double cpu_ms = run->fresh ? -1 : run->usage_before.cpu_ms;
    /* Most runs are over before the first check, so only one with cpu_s pays for a reading. */
    if (policy->cpu_s > 0)
        cpu_ms = read_cpu_ms(run);
    double cpus = sandbox_policy(run->sandbox)->cpus;
    stopwatch_start(&run->stopwatch, cpu_ms, cpus > 1 ? fmin(cpus, host_cpus()) : cpus,
                    longest_wait_ms(policy));
    run->began_ms = run->stopwatch.first.now_ms;
    event_del(run->timer);
    set_next_check(run, cpu_ms);
}

bool run_check_cpu(Run *run) {
    return run->request.policy->cpu_s > 0 && cpu_left_ms(run, read_cpu_ms(run)) <= 0;
}

bool run_check_clock(Run *run) {
    double cpu_ms = read_cpu_ms(run);
    stopwatch_update(&run->stopwatch, cpu_ms);
    run->evidence.out_of_cpu = cpu_left_ms(run, cpu_ms) <= 0;
    if (run->evidence.out_of_cpu || run_time_left_ms(run) <= 0)
        return false;
    set_next_check(run, cpu_ms);
    return true;
}

void run_stop_clock(Run *run) {
    if (run->phase == EXECUTING)
        run->result.duration_ms = clock_ms() - run->began_ms;
}

void run_end(Run *run, const Error *failure) {
    if (run->phase == ENDING)
        return;
    if (failure)
        run->evidence.failure = *failure;
    run_stop_clock(run);
    run->phase = ENDING;
    event_del(run->timer);
    event_soon(run->step);
}

void run_fail(Run *run, const Error *failure) {
    if (sandbox_state(run->sandbox) != SANDBOX_TEARDOWN)
        run_end(run, failure);
}

void run_expect_progress(Run *run, double within_ms) {
    run->stalls_at_ms = clock_ms() + within_ms;
    timer_set(run->timer, within_ms);
}
