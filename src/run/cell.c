/* The executor for calls to a context. The driver shares its process with the code, so its answers
 * are the code's own claims: they can add to this call's result, within bounds, and end it early.
 *
 * To stop a call, the interpreter is interrupted at every tick until it answers. The processes that
 * the call started are interrupted, then killed. An interpreter that never answers is killed too.
 */
#include <signal.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/path.h"
#include "run/context_private.h"
#include "run/driver.h"
#include "sandbox/files.h"

#define TICK_MS 400
#define TICKS_MAX 5
/* A line as short as {"done":0} is read even when the rest are over their bound. */
#define SHORT_LINE_MAX 64

typedef enum CellState { CELL_WAITING, CELL_SENDING_INPUT, CELL_RUNNING, CELL_OVER } CellState;

struct Cell {
    TAILQ_ENTRY(Cell) link;
    Job *job;
    Context *context; /* NULL once that was removed */
    CellState state;
    FileJob *input;
    struct event *timer;
    unsigned ticks; /* since it was told to stop */
    bool abandoned; /* it ends at the next tick, with no word from the interpreter */
    size_t answer_bytes, left_out;
};

static Cell *cell_in_progress(const Context *context) {
    Cell *cell = TAILQ_FIRST(&context->cells);
    bool begun = cell && (cell->state == CELL_SENDING_INPUT || cell->state == CELL_RUNNING);
    return begun && !cell->abandoned ? cell : NULL;
}

static void signal_newcomers(Stream *stream, int signal) {
    cleanup_buf Buf note = {0};
    put_u8(&note, (uint8_t)signal);
    stream_note(stream, NOTE_INTERRUPT, &note);
}

static void let_go_of_interpreter(Cell *cell) {
    Stream *stream = cell->context ? cell->context->stream : NULL;
    file_job_cancel(TAKE(cell->input));
    job_use_stream(cell->job, NULL, false);
    if (stream) {
        stream_pause(stream, false);
        driver_set_deadline(stream, 0, true);
    }
    if (stream && cell->ticks > 0)
        signal_newcomers(stream, SIGKILL);
}

static void finish(Cell *cell, const Exit *exit, const Error *error) {
    if (!cell->abandoned)
        let_go_of_interpreter(cell);
    event_del(cell->timer);
    cell->state = CELL_OVER;
    if (cell->left_out > 0)
        result_add_hint(cell->job->result,
                        "%zu result(s) were left out: a call returns at most %d, of %ju MB and %d "
                        "JSON values in all.",
                        cell->left_out, RESULTS_MAX, (uintmax_t)(RESULTS_BYTES_MAX / MIB),
                        RUN_VALUES_MAX);
    job_finished(cell->job, exit, error);
}

static void abandon(Cell *cell) {
    let_go_of_interpreter(cell);
    cell->abandoned = true;
    event_soon(cell->timer);
}

static void lose_state(Result *result, const char *when) {
    result->state_lost = true;
    result_add_hint(result, "The interpreter ended %s, so its variables are gone. Files remain.",
                    when);
}

static void take_bundle(Cell *cell, json_t *bundle, bool is_main) {
    Result *result = cell->job->result;
    if (!json_is_object(bundle) || json_array_size(result->results) >= RESULTS_MAX) {
        cell->left_out++;
        return;
    }
    if (is_main)
        result->main_result = (int)json_array_size(result->results);
    json_array_append(result->results, bundle);
    job_displayed(cell->job, bundle, is_main);
}

static void take_error(Cell *cell, const json_t *claimed) {
    static const char *const keys[] = {"name", "message", "traceback"};
    json_t *error = json_object();
    for (size_t i = 0; i < COUNT(keys); i++) {
        json_t *text = json_object_get(claimed, keys[i]);
        json_object_set_new(error, keys[i],
                            json_is_string(text) ? json_incref(text) : json_string(""));
    }
    json_decref(cell->job->result->error);
    cell->job->result->error = error;
    const json_t *traceback = json_object_get(error, "traceback");
    job_last_words(cell->job, json_string_value(traceback), json_string_length(traceback));
}

static void take_answer(Cell *cell, const Buf *line) {
    cleanup_json json_t *answer = NULL;
    json_t *value;
    if (result_parse_bundle(cell->job->result, line, &answer, &(Error){0}) < 0)
        cell->left_out++;
    else if ((value = json_object_get(answer, "done")))
        finish(cell, &(Exit){.code = (uint8_t)json_integer_value(value)}, NULL);
    else if ((value = json_object_get(answer, "error")))
        take_error(cell, value);
    else if ((value = json_object_get(answer, "result")))
        take_bundle(cell, value, true);
    else
        take_bundle(cell, json_object_get(answer, "display"), false);
}

/* `piece` is part of one line, and with `ends` its last. */
static void take_piece(Context *context, const char *piece, size_t size, bool ends) {
    Cell *cell = cell_in_progress(context);
    size_t line_size = buf_size(&context->line) + size;
    if (cell && !context->skipping && line_size > SHORT_LINE_MAX &&
        cell->answer_bytes + line_size > RESULTS_BYTES_MAX) {
        cell->left_out++;
        context->skipping = true;
    }
    context->skipping |= !cell;
    if (cell && !context->skipping) {
        buf_add(&context->line, piece, size);
        job_keeps(cell->job, piece, size);
    }
    if (ends && cell && !context->skipping) {
        cell->answer_bytes += line_size;
        take_answer(cell, &context->line);
    }
    if (ends || context->skipping)
        buf_clear(&context->line);
    context->skipping &= !ends;
}

static void on_data(void *arg, unsigned lane, const void *data, size_t size) {
    Context *context = arg;
    Cell *cell = cell_in_progress(context);
    if (cell && (lane == LANE_STDOUT || lane == LANE_STDERR))
        job_output(cell->job, lane, data, size);
    for (const char *at = data, *end = at + size; lane == LANE_CONTROL && at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        take_piece(context, at, (size_t)((newline ?: end) - at), newline != NULL);
        at = newline ? newline + 1 : end;
    }
}

static bool on_note(void *arg, unsigned kind, Reader *payload) {
    Context *context = arg;
    if (kind != NOTE_EXITED)
        return kind == NOTE_STARTED;
    get_exit(payload, &context->exit);
    context->exited = reader_done(payload);
    return context->exited;
}

static void forget_interpreter(Context *context) {
    if (context->own_dir)
        file_request_send(context->sandbox, STREAM_REMOVE, context->own_dir);
    free(TAKE(context->own_dir));
    buf_clear(&context->line);
    context->stream = NULL;
    context->skipping = false;
}

static void on_closed(void *arg, const Error *why) {
    Context *context = arg;
    Cell *cell = cell_in_progress(context);
    forget_interpreter(context);
    context->died_unseen = !cell;
    if (cell && context->exited) {
        lose_state(cell->job->result, "during this call");
        finish(cell, &context->exit, NULL);
    } else if (cell) {
        finish(cell, NULL, why->code ? why : &(Error){EPROTO, "the interpreter vanished"});
    }
}

void context_stop_interpreter(Context *context) {
    Cell *cell = cell_in_progress(context);
    if (cell) {
        lose_state(cell->job->result, "when its context was restarted or removed");
        abandon(cell);
    }
    stream_close(context->stream, &(Error){ECANCELED, "the context has ended"});
    forget_interpreter(context);
}

void context_disown_cells(Context *context) {
    Cell *cell;
    TAILQ_FOREACH (cell, &context->cells, link) {
        cell->context = NULL;
        job_wake(cell->job);
    }
}

static int start_interpreter(Context *context, const Job *job, Error *error) {
    static const StreamHandler handler = {.data = on_data, .note = on_note, .closed = on_closed};
    cleanup(command_clear)
        Command command = {.cwd = xstrdup(context->info.cwd), .flags = COMMAND_CONTROL};
    context->own_dir = xasprintf("%s.context", job->own_dir);
    runtime_driver_command(job->runtime, context->own_dir, &command.argv);
    strv_extend(&command.env, sandbox_env(job->sandbox));
    env_merge(&command.env, &job->runtime->env);
    cleanup_buf Buf payload = {0};
    put_command(&payload, &command);
    file_request_send(job->sandbox, STREAM_MKDIR, context->own_dir);
    context->exited = false;
    context->stream =
        sandbox_open(job->sandbox, STREAM_PROCESS, &payload, &handler, context, error);
    if (!context->stream) {
        forget_interpreter(context);
        return error_negative(-error->code);
    }
    stream_eof(context->stream, LANE_STDIN);
    return 0;
}

static char *input_path(const Job *job) {
    return path_join(job->own_dir, ".input");
}

static void send_request(Cell *cell) {
    const Job *job = cell->job;
    const char *cwd = job->request->policy->cwd;
    cleanup_free char *number = xasprintf("%ju", (uintmax_t)job->result->execution_count);
    cleanup_free char *input = input_path(job);
    Buf request = {0};
    driver_put(&request, 'n', number);
    driver_put(&request, 's', job->source);
    if (cell->state == CELL_SENDING_INPUT)
        driver_put(&request, 'i', input);
    if (!streq(cwd, sandbox_policy(job->sandbox)->cwd))
        driver_put(&request, 'd', cwd);
    driver_put_job(&request, job);
    cleanup_buf Buf note = {0};
    put_string(&note, cell->context->own_dir);
    stream_note(cell->context->stream, NOTE_CALL, &note);
    /* hutch-init cannot tell whether the call has ended, so it must do nothing that loses state. */
    driver_set_deadline(cell->context->stream, job_backstop_ms(job), true);
    driver_send(cell->context->stream, &request);
    cell->state = CELL_RUNNING;
}

static void on_input_sent(void *arg, const FileOutcome *outcome) {
    Cell *cell = arg;
    cell->input = NULL;
    if (outcome->error)
        finish(cell, NULL, outcome->error);
    else
        send_request(cell);
}

/* As a file, since a pipe has only one end of input to give. */
static int send_input(Cell *cell, Error *error) {
    static const FileHandler handler = {.done = on_input_sent};
    const Buf *input = &cell->job->request->input;
    cleanup_free char *path = input_path(cell->job);
    cell->input = file_job_start(cell->job->sandbox, STREAM_WRITE, &(FileRequest){.path = path},
                                 &handler, cell, error);
    if (!cell->input)
        return error_negative(-error->code);
    stream_write(file_job_stream(cell->input), LANE_CONTENTS, buf_data(input), buf_size(input));
    stream_eof(file_job_stream(cell->input), LANE_CONTENTS);
    cell->state = CELL_SENDING_INPUT;
    return 0;
}

static int cell_start(Job *job, Error *error) {
    Cell *cell = job->state;
    Context *context = cell->context;
    if (!context)
        return fail(error, ENOENT, "the context was removed while this call waited its turn");
    if (context->died_unseen)
        lose_state(job->result, "before this call");
    context->died_unseen = false;
    if (!context->stream)
        TRY(start_interpreter(context, job, error));
    job->result->execution_count = ++context->info.executions;
    job_use_stream(job, context->stream, false);
    if (buf_size(&job->request->input) > 0)
        return send_input(cell, error);
    send_request(cell);
    return 0;
}

static void interrupt(Cell *cell) {
    Stream *stream = cell->context->stream;
    driver_set_deadline(stream, 2 * (uint64_t)TICK_MS, true);
    driver_signal(stream, cell->ticks < TICKS_MAX ? SIGINT : SIGKILL, false);
    signal_newcomers(stream, cell->ticks == 0 ? SIGINT : SIGKILL);
    cell->ticks++;
    timer_set(cell->timer, TICK_MS);
}

static void on_tick(evutil_socket_t fd, short what, void *arg) {
    Cell *cell = arg;
    if (cell->abandoned)
        finish(cell, &(Exit){.code = 128 + SIGKILL, .signal = SIGKILL}, NULL);
    else
        interrupt(cell);
}

static void cell_stop(Job *job) {
    Cell *cell = job->state;
    if (cell->state == CELL_RUNNING && !cell->abandoned)
        interrupt(cell);
    else if (cell->state == CELL_SENDING_INPUT && !cell->abandoned)
        abandon(cell);
}

static int cell_claim(Job *job, Error *error) {
    Context *context;
    TRY(context_for_request(job->sandbox, job->request, &context, error));
    Cell *cell = job->state = NEW(Cell);
    *cell = (Cell){.job = job, .context = context};
    cell->timer = timer_new(sandbox_engine(job->sandbox)->base, on_tick, cell);
    TAILQ_INSERT_TAIL(&context->cells, cell, link);
    return 0;
}

static bool cell_may_begin(const Job *job) {
    const Cell *cell = job->state;
    return !cell->context || TAILQ_FIRST(&cell->context->cells) == cell;
}

static void cell_free(Job *job) {
    Cell *cell = job->state;
    Context *context = cell->context;
    /* An interpreter that is still at work would give this call's answer to the next. */
    if (context && cell_in_progress(context) == cell)
        context_stop_interpreter(context);
    if (context)
        TAILQ_REMOVE(&context->cells, cell, link);
    if (context && !TAILQ_EMPTY(&context->cells))
        job_wake(TAILQ_FIRST(&context->cells)->job);
    event_free(cell->timer);
    free(cell);
}

const Executor CONTEXT_EXECUTOR = {
    .wants_source = true,
    .grace_ms = TICKS_MAX * TICK_MS + 5000,
    .claim = cell_claim,
    .may_begin = cell_may_begin,
    .start = cell_start,
    .stop = cell_stop,
    .free = cell_free,
};
