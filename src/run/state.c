#include "run/state.h"

#include "base/loop/timer.h"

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
