/* What passes between a run's caller and its process: input, capped output, signals and sizes. */
#include "base/text.h"
#include "run/driver.h"
#include "run/state.h"

static void keep_end(Buf *end, size_t most, const void *data, size_t size) {
    size_t skipped = size - MIN(size, most);
    buf_add(end, (const char *)data + skipped, size - skipped);
    buf_drain(end, buf_size(end) - MIN(buf_size(end), most));
}

void job_last_words(Job *job, const void *data, size_t size) {
    keep_end(&((Run *)job)->evidence.stderr_tail, STDERR_TAIL_MAX, data, size);
}

void job_output(Job *job, unsigned lane, const void *data, size_t size) {
    Run *run = (Run *)job;
    const RunRequest *request = &run->request;
    Output *output = lane == LANE_STDOUT ? &run->result.out : &run->result.err;
    if (lane == LANE_STDERR)
        job_last_words(job, data, size);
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

void job_keeps(Job *job, const void *data, size_t size) {
    Run *run = (Run *)job;
    if (run->handler->kept)
        run->handler->kept(run->arg, data, size);
}

void job_displayed(Job *job, json_t *bundle, bool is_main) {
    Run *run = (Run *)job;
    if (run->handler->displayed)
        run->handler->displayed(run->arg, bundle, is_main);
}

void job_use_stream(Job *job, Stream *stream, bool takes_input) {
    Run *run = (Run *)job;
    Buf *input = &run->request.input;
    run->stream = stream;
    run->stream_takes_input = stream && takes_input;
    run_pause_output(run, run->paused);
    if (!run->stream_takes_input)
        return;
    stream_write(stream, LANE_STDIN, buf_data(input), buf_size(input));
    buf_clear(input);
    if (run->request.input_open)
        job_stream_writable(job);
    else
        stream_eof(stream, LANE_STDIN);
}

void job_spawned(Job *job, uint32_t pid) {
    Run *run = (Run *)job;
    if (run->handler->spawned)
        run->handler->spawned(run->arg, pid);
}

void job_stream_writable(Job *job) {
    Run *run = (Run *)job;
    if (run->stream_takes_input && run->request.input_open && run->handler->wants_input &&
        stream_room(run->stream) > 0)
        run->handler->wants_input(run->arg);
}

bool run_input(Run *run, const void *data, size_t size) {
    if (!run->request.input_open)
        return false;
    run->request.input_open = size > 0;
    if (!run->stream || !run->stream_takes_input) {
        buf_add(&run->request.input, data, size);
        return false;
    }
    if (size == 0)
        stream_eof(run->stream, LANE_STDIN);
    stream_write(run->stream, LANE_STDIN, data, size);
    return size > 0 && stream_room(run->stream) > 0;
}

void run_pause_output(Run *run, bool paused) {
    /* What a stopped program had written must get through, and there is only so much of it. */
    run->paused = paused && !run->evidence.interruption;
    if (run->stream)
        stream_pause(run->stream, run->paused);
}

void run_signal(Run *run, int signal) {
    if (run->stream)
        driver_signal(run->stream, signal, true);
}

void run_resize(Run *run, uint16_t rows, uint16_t columns) {
    cleanup_buf Buf note = {0};
    put_u16(&note, run->request.rows = rows);
    put_u16(&note, run->request.columns = columns);
    if (run->stream && run->request.terminal)
        stream_note(run->stream, NOTE_RESIZE, &note);
}
