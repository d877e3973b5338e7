#include "sandbox/process.h"

#include "base/alloc.h"

struct Process {
    Stream *stream;
    const ProcessHandler *handler;
    void *arg;
    bool exited;
    Exit exit;
};

static void on_data(void *arg, unsigned lane, const void *data, size_t size) {
    Process *process = arg;
    if (lane != LANE_STDIN && process->handler->output)
        process->handler->output(process->arg, lane, data, size);
}

static bool on_note(void *arg, unsigned kind, Reader *payload) {
    Process *process = arg;
    if (kind == NOTE_STARTED && process->handler->started)
        process->handler->started(process->arg, get_u32(payload));
    if (kind != NOTE_EXITED)
        return kind == NOTE_STARTED;
    get_exit(payload, &process->exit);
    process->exited = reader_done(payload);
    return process->exited;
}

static void on_writable(void *arg) {
    Process *process = arg;
    if (process->handler->writable)
        process->handler->writable(process->arg);
}

static void on_closed(void *arg, const Error *why) {
    static const Error vanished = {EPROTO, "the process vanished"};
    Process last = *(Process *)arg;
    free(arg);
    if (last.exited)
        last.handler->ended(last.arg, &last.exit, NULL);
    else
        last.handler->ended(last.arg, NULL, why->code ? why : &vanished);
}

int process_start(Sandbox *sandbox, const Command *command, const ProcessHandler *handler,
                  void *arg, Process **out, Error *error) {
    static const StreamHandler stream_handler = {on_data, NULL, on_note, on_writable, on_closed};
    cleanup_free Process *process = NEW(Process);
    cleanup_buf Buf request = {0};
    put_command(&request, command);
    *process = (Process){.handler = handler, .arg = arg};
    process->stream =
        sandbox_open(sandbox, STREAM_PROCESS, &request, &stream_handler, process, error);
    if (!process->stream)
        return error_negative(-error->code);
    *out = TAKE(process);
    return 0;
}

void process_free(Process *process) {
    if (process)
        stream_close(process->stream, &(Error){ECANCELED, "the process is no longer wanted"});
    free(process);
}

void process_write(Process *process, unsigned lane, const void *data, size_t size) {
    stream_write(process->stream, lane, data, size);
}

bool process_has_room(Process *process) {
    return stream_room(process->stream) > 0;
}

void process_close_input(Process *process) {
    stream_eof(process->stream, LANE_STDIN);
}

void process_pause_output(Process *process, bool paused) {
    stream_pause(process->stream, paused);
}

void process_resize(Process *process, uint16_t rows, uint16_t columns) {
    cleanup_buf Buf note = {0};
    put_u16(&note, rows);
    put_u16(&note, columns);
    stream_note(process->stream, NOTE_RESIZE, &note);
}

void process_signal(Process *process, int signal, bool whole_group) {
    cleanup_buf Buf note = {0};
    put_u8(&note, (uint8_t)signal);
    put_u8(&note, whole_group);
    stream_note(process->stream, NOTE_SIGNAL, &note);
}

void process_set_deadline(Process *process, uint64_t delay_ms, bool freezes) {
    cleanup_buf Buf note = {0};
    put_u64(&note, delay_ms);
    put_u8(&note, freezes);
    stream_note(process->stream, NOTE_DEADLINE, &note);
}

void process_begin_call(Process *process, const char *driver_dir) {
    cleanup_buf Buf note = {0};
    put_string(&note, driver_dir);
    stream_note(process->stream, NOTE_CALL, &note);
}

void process_signal_call(Process *process, int signal) {
    cleanup_buf Buf note = {0};
    put_u8(&note, (uint8_t)signal);
    stream_note(process->stream, NOTE_INTERRUPT, &note);
}
