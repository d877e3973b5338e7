#include "run/executor.h"

#include <signal.h>

#include "base/clock.h"
#include "base/text.h"
#include "run/collect.h"

/* How far behind our own timer hutch-init's is, so that it acts only when the loop is late. */
#define BACKSTOP_DELAY_MS 25
#define BACKSTOP_STRETCH_MAX_MS 2000.0

static void keep_end(Buf *end, size_t most, const void *data, size_t size) {
    size_t skipped = size - MIN(size, most);
    buf_add(end, (const char *)data + skipped, size - skipped);
    buf_drain(end, buf_size(end) - MIN(buf_size(end), most));
}

void run_last_words(Run *run, const void *data, size_t size) {
    keep_end(&run->evidence.stderr_tail, STDERR_TAIL_MAX, data, size);
}

void run_output(Run *run, unsigned lane, const void *data, size_t size) {
    const RunRequest *request = &run->request;
    Output *output = lane == LANE_STDOUT ? &run->result.out : &run->result.err;
    if (lane == LANE_STDERR)
        run_last_words(run, data, size);
    transcript_add_output(&run->transcript, run->engine, lane == LANE_STDERR, data, size);
    uint64_t *beyond = request->uncapped ? &output->only_streamed : &output->dropped;
    uint64_t cap =
        request->uncapped && request->discard_output ? UINT64_MAX : request->policy->output_bytes;
    size_t passed = *beyond ? 0 : (size_t)MIN(size, cap - output->passed);
    if (passed < size) {
        passed = utf8_whole(data, passed);
        keep_end(&output->tail, OUTPUT_TAIL_SIZE, (const char *)data + passed, size - passed);
    }
    output->passed += passed;
    *beyond += size - passed;
    if (!request->discard_output)
        buf_add(&output->kept, data, passed);
    size_t streamed = request->uncapped ? size : passed;
    if (streamed > 0 && run->handler->output)
        run->handler->output(run->arg, lane, data, streamed);
}

void run_keeps(Run *run, const void *data, size_t size) {
    if (run->handler->kept)
        run->handler->kept(run->arg, data, size);
}

void run_displayed(Run *run, json_t *bundle, bool is_main) {
    if (run->handler->displayed)
        run->handler->displayed(run->arg, bundle, is_main);
}

void run_use_process(Run *run, Process *process, bool takes_input) {
    Buf *input = &run->request.input;
    run->process = process;
    run->process_takes_input = process && takes_input;
    run_pause_output(run, run->paused);
    if (!run->process_takes_input)
        return;
    process_write(process, LANE_STDIN, buf_data(input), buf_size(input));
    buf_clear(input);
    if (run->request.input_open)
        run_process_writable(run);
    else
        process_close_input(process);
}

void run_spawned(Run *run, uint32_t pid) {
    if (run->handler->spawned)
        run->handler->spawned(run->arg, pid);
}

void run_process_writable(Run *run) {
    if (run->process_takes_input && run->request.input_open && run->handler->wants_input &&
        process_has_room(run->process))
        run->handler->wants_input(run->arg);
}

/* While the run is being kept waiting, the loop is likely to be too. So it gets as long again as
 * the time that is left is expected to stretch by. */
uint64_t run_backstop_ms(const Run *run) {
    if (run->request.policy->timeout_s == 0)
        return 0;
    double left_ms = MAX(run_time_left_ms(run), 0);
    double stretch_ms = left_ms / run->stopwatch.pace - left_ms;
    return (uint64_t)(left_ms + MIN(2 * stretch_ms, BACKSTOP_STRETCH_MAX_MS)) + BACKSTOP_DELAY_MS;
}

/* Whether hutch-init kept a deadline, which our timer was too late to keep or to move. */
static bool met_backstop(Run *run, const Exit *exit) {
    double timeout_ms = run->request.policy->timeout_s * 1000;
    if (exit->signal != SIGKILL || timeout_ms == 0 || clock_ms() - run->began_ms < timeout_ms)
        return false;
    Usage usage;
    sandbox_usage(run->sandbox, &usage);
    stopwatch_update(&run->stopwatch, usage.cpu_ms);
    return !exit->memory_killed && usage.memory_kills == run->usage_before.memory_kills;
}

void run_collect(Run *run) {
    run->phase = COLLECTING;
    run_expect_progress(run, STALL_MS);
    collector_start(run->collector);
}

void run_finished(Run *run, const Exit *exit, const Error *error) {
    if (run->phase != EXECUTING)
        return;
    if (!exit) {
        run_fail(run, error);
        return;
    }
    if (!run->evidence.interruption && met_backstop(run, exit))
        run->evidence.interruption = TIMED_OUT;
    /* The verdict must not depend on whether a check came in time. */
    if (!run->evidence.interruption && run_check_cpu(run)) {
        run->evidence.interruption = TIMED_OUT;
        run->evidence.out_of_cpu = true;
    }
    run->evidence.exit = *exit;
    run->evidence.exited = true;
    if (!run->collector) {
        run_end(run, NULL);
        return;
    }
    run_stop_clock(run);
    run->phase = EXITED;
    run_collect(run);
}
