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

typedef enum CallState { CALL_WAITING, CALL_SENDING_INPUT, CALL_RUNNING, CALL_OVER } CallState;

struct Call {
    TAILQ_ENTRY(Call) link;
    Job *job;
    Context *context; /* NULL once that was removed */
    CallState state;
    FileJob *input;
    struct event *timer;
    unsigned ticks; /* since it was told to stop */
    bool abandoned; /* it ends at the next tick, with no word from the interpreter */
    size_t answer_bytes, left_out;
};

static Call *call_in_progress(const Context *context) {
    Call *call = TAILQ_FIRST(&context->calls);
    bool begun = call && (call->state == CALL_SENDING_INPUT || call->state == CALL_RUNNING);
    return begun && !call->abandoned ? call : NULL;
}

static void signal_newcomers(Stream *stream, int signal) {
    cleanup_buf Buf note = {0};
    put_u8(&note, (uint8_t)signal);
    stream_note(stream, NOTE_INTERRUPT, &note);
}

static void let_go_of_interpreter(Call *call) {
    Stream *stream = call->context ? call->context->stream : NULL;
    file_job_cancel(TAKE(call->input));
    job_use_stream(call->job, NULL, false);
    if (stream) {
        stream_pause(stream, false);
        driver_set_deadline(stream, 0, true);
    }
    if (stream && call->ticks > 0)
        signal_newcomers(stream, SIGKILL);
}

static void finish(Call *call, const Exit *exit, const Error *error) {
    if (!call->abandoned)
        let_go_of_interpreter(call);
    event_del(call->timer);
    call->state = CALL_OVER;
    if (call->left_out > 0)
        result_add_hint(call->job->result,
                        "%zu result(s) were left out: a call returns at most %d, of %ju MB and %d "
                        "JSON values in all.",
                        call->left_out, RESULTS_MAX, (uintmax_t)(RESULTS_BYTES_MAX / MIB),
                        RUN_VALUES_MAX);
    job_finished(call->job, exit, error);
}

static void abandon(Call *call) {
    let_go_of_interpreter(call);
    call->abandoned = true;
    event_soon(call->timer);
}

static void lose_state(Result *result, const char *when) {
    result->state_lost = true;
    result_add_hint(result, "The interpreter ended %s, so its variables are gone. Files remain.",
                    when);
}

static void take_bundle(Call *call, json_t *bundle, bool is_main) {
    Result *result = call->job->result;
    if (!json_is_object(bundle) || json_array_size(result->results) >= RESULTS_MAX) {
        call->left_out++;
        return;
    }
    if (is_main)
        result->main_result = (int)json_array_size(result->results);
    json_array_append(result->results, bundle);
    job_displayed(call->job, bundle, is_main);
}

static void take_error(Call *call, const json_t *claimed) {
    static const char *const keys[] = {"name", "message", "traceback"};
    json_t *error = json_object();
    for (size_t i = 0; i < COUNT(keys); i++) {
        json_t *text = json_object_get(claimed, keys[i]);
        json_object_set_new(error, keys[i],
                            json_is_string(text) ? json_incref(text) : json_string(""));
    }
    json_decref(call->job->result->error);
    call->job->result->error = error;
    const json_t *traceback = json_object_get(error, "traceback");
    job_last_words(call->job, json_string_value(traceback), json_string_length(traceback));
}

static void take_answer(Call *call, const Buf *line) {
    cleanup_json json_t *answer = NULL;
    json_t *value;
    if (result_parse_bundle(call->job->result, line, &answer, &(Error){0}) < 0)
        call->left_out++;
    else if ((value = json_object_get(answer, "done")))
        finish(call, &(Exit){.code = (uint8_t)json_integer_value(value)}, NULL);
    else if ((value = json_object_get(answer, "error")))
        take_error(call, value);
    else if ((value = json_object_get(answer, "result")))
        take_bundle(call, value, true);
    else
        take_bundle(call, json_object_get(answer, "display"), false);
}

/* `piece` is part of one line, and with `ends` its last. */
static void take_piece(Context *context, const char *piece, size_t size, bool ends) {
    Call *call = call_in_progress(context);
    size_t line_size = buf_size(&context->line) + size;
    if (call && !context->skipping && line_size > SHORT_LINE_MAX &&
        call->answer_bytes + line_size > RESULTS_BYTES_MAX) {
        call->left_out++;
        context->skipping = true;
    }
    context->skipping |= !call;
    if (call && !context->skipping) {
        buf_add(&context->line, piece, size);
        job_keeps(call->job, piece, size);
    }
    if (ends && call && !context->skipping) {
        call->answer_bytes += line_size;
        take_answer(call, &context->line);
    }
    if (ends || context->skipping)
        buf_clear(&context->line);
    context->skipping &= !ends;
}

static void on_data(void *arg, unsigned lane, const void *data, size_t size) {
    Context *context = arg;
    Call *call = call_in_progress(context);
    if (call && (lane == LANE_STDOUT || lane == LANE_STDERR))
        job_output(call->job, lane, data, size);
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
    Call *call = call_in_progress(context);
    forget_interpreter(context);
    context->died_unseen = !call;
    if (call && context->exited) {
        lose_state(call->job->result, "during this call");
        finish(call, &context->exit, NULL);
    } else if (call) {
        finish(call, NULL, why->code ? why : &(Error){EPROTO, "the interpreter vanished"});
    }
}

void context_stop_interpreter(Context *context) {
    Call *call = call_in_progress(context);
    if (call) {
        lose_state(call->job->result, "when its context was restarted or removed");
        abandon(call);
    }
    stream_close(context->stream, &(Error){ECANCELED, "the context has ended"});
    forget_interpreter(context);
}

void context_disown_calls(Context *context) {
    Call *call;
    TAILQ_FOREACH (call, &context->calls, link) {
        call->context = NULL;
        job_wake(call->job);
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

static void send_request(Call *call) {
    const Job *job = call->job;
    const char *cwd = job->request->policy->cwd;
    cleanup_free char *number = xasprintf("%ju", (uintmax_t)job->result->execution_count);
    cleanup_free char *input = input_path(job);
    Buf request = {0};
    driver_put(&request, 'n', number);
    driver_put(&request, 's', job->source);
    if (call->state == CALL_SENDING_INPUT)
        driver_put(&request, 'i', input);
    if (!streq(cwd, sandbox_policy(job->sandbox)->cwd))
        driver_put(&request, 'd', cwd);
    driver_put_job(&request, job);
    cleanup_buf Buf note = {0};
    put_string(&note, call->context->own_dir);
    stream_note(call->context->stream, NOTE_CALL, &note);
    /* hutch-init cannot tell whether the call has ended, so it must do nothing that loses state. */
    driver_set_deadline(call->context->stream, job_backstop_ms(job), true);
    driver_send(call->context->stream, &request);
    call->state = CALL_RUNNING;
}

static void on_input_sent(void *arg, const FileOutcome *outcome) {
    Call *call = arg;
    call->input = NULL;
    if (outcome->error)
        finish(call, NULL, outcome->error);
    else
        send_request(call);
}

/* As a file, since a pipe has only one end of input to give. */
static int send_input(Call *call, Error *error) {
    static const FileHandler handler = {.done = on_input_sent};
    const Buf *input = &call->job->request->input;
    cleanup_free char *path = input_path(call->job);
    call->input = file_job_start(call->job->sandbox, STREAM_WRITE, &(FileRequest){.path = path},
                                 &handler, call, error);
    if (!call->input)
        return error_negative(-error->code);
    stream_write(file_job_stream(call->input), LANE_CONTENTS, buf_data(input), buf_size(input));
    stream_eof(file_job_stream(call->input), LANE_CONTENTS);
    call->state = CALL_SENDING_INPUT;
    return 0;
}

static int call_start(Job *job, Error *error) {
    Call *call = job->state;
    Context *context = call->context;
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
        return send_input(call, error);
    send_request(call);
    return 0;
}

static void interrupt(Call *call) {
    Stream *stream = call->context->stream;
    driver_set_deadline(stream, 2 * (uint64_t)TICK_MS, true);
    driver_signal(stream, call->ticks < TICKS_MAX ? SIGINT : SIGKILL, false);
    signal_newcomers(stream, call->ticks == 0 ? SIGINT : SIGKILL);
    call->ticks++;
    timer_set(call->timer, TICK_MS);
}

static void on_tick(evutil_socket_t fd, short what, void *arg) {
    Call *call = arg;
    if (call->abandoned)
        finish(call, &(Exit){.code = 128 + SIGKILL, .signal = SIGKILL}, NULL);
    else
        interrupt(call);
}

static void call_stop(Job *job) {
    Call *call = job->state;
    if (call->state == CALL_RUNNING && !call->abandoned)
        interrupt(call);
    else if (call->state == CALL_SENDING_INPUT && !call->abandoned)
        abandon(call);
}

static int call_claim(Job *job, Error *error) {
    Context *context;
    TRY(context_for_request(job->sandbox, job->request, &context, error));
    Call *call = job->state = NEW(Call);
    *call = (Call){.job = job, .context = context};
    call->timer = timer_new(sandbox_engine(job->sandbox)->base, on_tick, call);
    TAILQ_INSERT_TAIL(&context->calls, call, link);
    return 0;
}

static bool call_may_begin(const Job *job) {
    const Call *call = job->state;
    return !call->context || TAILQ_FIRST(&call->context->calls) == call;
}

static void call_free(Job *job) {
    Call *call = job->state;
    Context *context = call->context;
    /* An interpreter that is still at work would give this call's answer to the next. */
    if (context && call_in_progress(context) == call)
        context_stop_interpreter(context);
    if (context)
        TAILQ_REMOVE(&context->calls, call, link);
    if (context && !TAILQ_EMPTY(&context->calls))
        job_wake(TAILQ_FIRST(&context->calls)->job);
    event_free(call->timer);
    free(call);
}

const Executor CONTEXT_EXECUTOR = {
    .wants_source = true,
    .grace_ms = TICKS_MAX * TICK_MS + 5000,
    .claim = call_claim,
    .may_begin = call_may_begin,
    .start = call_start,
    .stop = call_stop,
    .free = call_free,
};
