/* The executor for calls to a context. The driver shares its process with the code, so its answers
 * are the code's own claims: they can add to this call's result, within bounds, and end it early.
 *
 * A long answer is parsed on a worker. What follows it is held until then, to keep its order.
 *
 * To stop a call, the interpreter is interrupted at every tick until it answers. The processes that
 * the call started are interrupted, then killed. An interpreter that never answers is killed too.
 */
#include "run/cell.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/path.h"
#include "base/random.h"
#include "language/needs.h"
#include "run/conversion.h"
#include "run/driver.h"
#include "run/session/context_private.h"
#include "run/session/context_saving.h"
#include "run/session/origin.h"
#include "sandbox/files.h"
#include "wire/places.h"

#define TICK_MS 400
#define TICKS_MAX 5
/* A line as short as {"done":0} is read even when the rest are over their bound. */
#define SHORT_LINE_MAX 64
/* Past this, output overtakes the answer that is being parsed, so that the code need not wait. */
#define HELD_OUTPUT_MAX (256 * KIB)

typedef enum CellState { CELL_WAITING, CELL_SENDING_INPUT, CELL_RUNNING, CELL_OVER } CellState;

/* One of: output, a long answer that has yet to be parsed, or a short one that has been. */
typedef struct Held {
    unsigned lane;
    Buf bytes;
    json_t *answer;
    TAILQ_ENTRY(Held) link;
} Held;

struct Cell {
    TAILQ_ENTRY(Cell) link;
    Run *run;
    Context *context; /* NULL once that was removed */
    CellState state;
    FileJob *input;
    struct event *timer;
    unsigned ticks; /* since it was told to stop */
    bool abandoned; /* it ends at the next tick, with no word from the interpreter */
    size_t answer_bytes, left_out;

    Conversion *parsing;
    TAILQ_HEAD(, Held) held; /* empty unless it is `parsing` */
    size_t held_answers, held_output;
    bool owes_end; /* it is over, and the run has yet to hear so */
    Exit exit;
    Error failure;
};

static Cell *cell_in_progress(const Context *context) {
    Cell *cell = TAILQ_FIRST(&context->cells);
    bool begun = cell && (cell->state == CELL_SENDING_INPUT || cell->state == CELL_RUNNING);
    return begun && !cell->abandoned ? cell : NULL;
}

static void let_go_of_interpreter(Cell *cell) {
    Process *interpreter = cell->context ? cell->context->interpreter : NULL;
    file_job_cancel(TAKE(cell->input));
    run_use_process(cell->run, NULL, false);
    if (!interpreter)
        return;
    process_pause_output(interpreter, false);
    process_set_deadline(interpreter, 0, true);
    if (cell->ticks > 0)
        process_signal_call(interpreter, SIGKILL);
}

static void report_end(Cell *cell) {
    cell->owes_end = false;
    if (cell->left_out > 0)
        result_add_hint(&cell->run->result,
                        "%zu result(s) were left out: a call returns at most %d, of %ju MB and %d "
                        "JSON values in all.",
                        cell->left_out, RESULTS_MAX, (uintmax_t)(RESULTS_BYTES_MAX / MIB),
                        RUN_VALUES_MAX);
    run_finished(cell->run, cell->failure.code ? NULL : &cell->exit, &cell->failure);
}

static void finish(Cell *cell, const Exit *exit, const Error *error) {
    if (cell->state == CELL_OVER)
        return;
    if (!cell->abandoned)
        let_go_of_interpreter(cell);
    event_del(cell->timer);
    cell->state = CELL_OVER;
    if (exit)
        cell->exit = *exit;
    else
        cell->failure = *error;
    cell->owes_end = true;
    if (cell->parsing)
        event_del(cell->run->timer); /* the code has kept its deadline */
    else
        report_end(cell);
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

static void lose_saved_state(Result *result, const char *what, const char *reason) {
    result->state_lost = true;
    result_add_hint(result,
                    "The interpreter %s, since %.300s. Its variables are gone; files remain.", what,
                    reason);
}

static void take_bundle(Cell *cell, json_t *bundle, bool is_main) {
    Result *result = &cell->run->result;
    if (!json_is_object(bundle) || json_array_size(result->results) >= RESULTS_MAX) {
        cell->left_out++;
        return;
    }
    if (is_main)
        result->main_result = (int)json_array_size(result->results);
    json_array_append(result->results, bundle);
    run_displayed(cell->run, bundle, is_main);
}

static void take_error(Cell *cell, const json_t *claimed) {
    static const char *const keys[] = {"name", "message", "traceback"};
    json_t *error = json_object();
    for (size_t i = 0; i < COUNT(keys); i++) {
        json_t *text = json_object_get(claimed, keys[i]);
        json_object_set_new(error, keys[i],
                            json_is_string(text) ? json_incref(text) : json_string(""));
    }
    json_decref(cell->run->result.error);
    cell->run->result.error = error;
    const json_t *traceback = json_object_get(error, "traceback");
    run_last_words(cell->run, json_string_value(traceback), json_string_length(traceback));
}

/* `answer` is NULL if it could not be parsed. */
static void take_answer(Cell *cell, const json_t *answer) {
    json_t *value;
    if ((value = json_object_get(answer, "done")))
        finish(cell, &(Exit){.code = (uint8_t)json_integer_value(value)}, NULL);
    else if (json_object_get(answer, "lost") && !cell->run->result.state_lost)
        lose_saved_state(&cell->run->result, "could not be restored", json_text_at(answer, "lost"));
    else if ((value = json_object_get(answer, "error")))
        take_error(cell, value);
    else if ((value = json_object_get(answer, "result")))
        take_bundle(cell, value, true);
    else
        take_bundle(cell, json_object_get(answer, "display"), false);
}

static Held *hold(Cell *cell, unsigned lane) {
    Held *held = NEW(Held);
    held->lane = lane;
    TAILQ_INSERT_TAIL(&cell->held, held, link);
    return held;
}

static void held_free(Cell *cell, Held *held) {
    TAILQ_REMOVE(&cell->held, held, link);
    buf_clear(&held->bytes);
    json_decref(held->answer);
    free(held);
}

static void release_output(Cell *cell, Held *held) {
    cell->held_output -= sizeof *held + buf_size(&held->bytes);
    run_output(cell->run, held->lane, buf_data(&held->bytes), buf_size(&held->bytes));
    held_free(cell, held);
}

static void on_parsed(void *arg, json_t *answer, const Error *why) {
    Cell *cell = arg;
    cell->parsing = NULL;
    take_answer(cell, answer);
    json_decref(answer);
    for (Held *held; !cell->parsing && (held = TAILQ_FIRST(&cell->held));) {
        if (held->lane != LANE_CONTROL) {
            release_output(cell, held);
            continue;
        }
        if (held->answer)
            take_answer(cell, held->answer);
        else
            cell->parsing = conversion_start(cell->run, &held->bytes, true, on_parsed, cell);
        held_free(cell, held);
    }
    if (!cell->parsing && cell->owes_end)
        report_end(cell);
}

/* May take the contents of `line`. The end of a call, and its error, need keep no order. */
static void take_line(Cell *cell, Buf *line) {
    cleanup_json json_t *answer = NULL;
    bool is_read = buf_size(line) <= LOOP_BYTES_MAX &&
                   result_parse_bundle(&cell->run->result.bundle_values, line, &answer, NULL) >= 0;
    if (buf_size(line) > LOOP_BYTES_MAX && !cell->parsing) {
        cell->parsing = conversion_start(cell->run, line, true, on_parsed, cell);
    } else if (buf_size(line) > LOOP_BYTES_MAX) {
        hold(cell, LANE_CONTROL)->bytes = *line;
        *line = (Buf){0};
    } else if (is_read && (!cell->parsing || json_object_get(answer, "done") ||
                           json_object_get(answer, "error"))) {
        take_answer(cell, answer);
    } else if (is_read && cell->held_answers++ < RESULTS_MAX) {
        hold(cell, LANE_CONTROL)->answer = TAKE(answer);
    } else {
        cell->left_out++;
    }
}

static void take_output(Cell *cell, unsigned lane, const void *data, size_t size) {
    if (!cell->parsing) {
        run_output(cell->run, lane, data, size);
        return;
    }
    buf_add(&hold(cell, lane)->bytes, data, size);
    cell->held_output += sizeof(Held) + size;
    for (Held *held = TAILQ_FIRST(&cell->held), *next; held && cell->held_output > HELD_OUTPUT_MAX;
         held = next) {
        next = TAILQ_NEXT(held, link);
        if (held->lane != LANE_CONTROL)
            release_output(cell, held);
    }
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
        run_keeps(cell->run, piece, size);
    }
    if (ends && cell && !context->skipping) {
        cell->answer_bytes += line_size;
        take_line(cell, &context->line);
    }
    if (ends || context->skipping)
        buf_clear(&context->line);
    context->skipping &= !ends;
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    Context *context = arg;
    Cell *cell = cell_in_progress(context);
    if (context->saver && lane == LANE_CONTROL) {
        context_saver_take(context->saver, data, size);
        return;
    }
    if (cell && (lane == LANE_STDOUT || lane == LANE_STDERR))
        take_output(cell, lane, data, size);
    for (const char *at = data, *end = at + size; lane == LANE_CONTROL && at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        take_piece(context, at, (size_t)((newline ?: end) - at), newline != NULL);
        at = newline ? newline + 1 : end;
    }
}

static void forget_interpreter(Context *context) {
    if (context->own_dir)
        file_send_remove(context->sandbox, context->own_dir);
    free(TAKE(context->own_dir));
    free(TAKE(context->user));
    buf_clear(&context->line);
    free(TAKE(context->memory));
    free(TAKE(context->lost));
    context->interpreter = NULL;
    context->skipping = false;
    if (context->saver)
        context_saver_end(context->saver, "it ended meanwhile");
}

static void on_ended(void *arg, const Exit *exit, const Error *why) {
    Context *context = arg;
    Cell *cell = cell_in_progress(context);
    forget_interpreter(context);
    context->died_unseen = !cell && context->info.executions > 0;
    if (cell && exit)
        lose_state(&cell->run->result, "during this call");
    if (cell)
        finish(cell, exit, why);
}

void context_stop_interpreter(Context *context) {
    Cell *cell = cell_in_progress(context);
    if (cell) {
        lose_state(&cell->run->result, "when its context was restarted or removed");
        abandon(cell);
    }
    process_free(context->interpreter);
    forget_interpreter(context);
}

void context_disown_cells(Context *context) {
    Cell *cell;
    TAILQ_FOREACH (cell, &context->cells, link) {
        cell->context = NULL;
        run_wake(cell->run);
    }
}

static int start_interpreter(Context *context, const Runtime *runtime, const char *user,
                             Error *error) {
    static const ProcessHandler handler = {.output = on_output, .ended = on_ended};
    cleanup(command_clear)
        Command command = {.cwd = xstrdup(context->info.cwd), .flags = COMMAND_CONTROL};
    command.user = xstrdup(user);
    context->user = xstrdup(user);
    char digits[21];
    random_hex(digits, sizeof digits);
    context->own_dir = xasprintf(SANDBOX_RUN "/%s.context", digits);
    if (context->memory) {
        strv_add(&command.argv, MEMORY_RESTORER);
        strv_addf(&command.argv, SANDBOX_SAVED "/%s", context->memory);
        free(TAKE(context->memory));
    }
    runtime_driver_command(runtime, sandbox_policy(context->sandbox), context->own_dir,
                           &command.argv);
    strv_extend(&command.env, sandbox_env(context->sandbox));
    env_merge(&command.env, &runtime->env);
    file_send_mkdir(context->sandbox, context->own_dir, user);
    int result =
        process_start(context->sandbox, &command, &handler, context, &context->interpreter, error);
    if (result < 0) {
        forget_interpreter(context);
        return result;
    }
    process_close_input(context->interpreter);
    return 0;
}

static char *input_path(const Run *run) {
    return path_join(run->own_dir, ".input");
}

static void send_request(Cell *cell) {
    const Run *run = cell->run;
    const char *cwd = sandbox_cwd(run->sandbox, run->request.policy);
    cleanup_free char *number = xasprintf("%ju", (uintmax_t)run->result.execution_count);
    cleanup_free char *input = input_path(run);
    Buf request = {0};
    driver_put(&request, 'n', number);
    driver_put(&request, 's', run->source);
    if (cell->state == CELL_SENDING_INPUT)
        driver_put(&request, 'i', input);
    if (!streq(cwd, sandbox_cwd(run->sandbox, sandbox_policy(run->sandbox))))
        driver_put(&request, 'd', cwd);
    driver_put_run(&request, run);
    process_begin_call(cell->context->interpreter, cell->context->own_dir);
    /* hutch-init cannot tell whether the call has ended, so it must do nothing that loses state. */
    process_set_deadline(cell->context->interpreter, run_backstop_ms(run), true);
    driver_send(cell->context->interpreter, &request);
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
    const Buf *input = &cell->run->request.input;
    cleanup_free char *path = input_path(cell->run);
    cell->input = file_job_start(cell->run->sandbox, STREAM_WRITE, &(FileRequest){.path = path},
                                 &handler, cell, error);
    if (!cell->input)
        return error_negative(-error->code);
    stream_write(file_job_stream(cell->input), LANE_CONTENTS, buf_data(input), buf_size(input));
    stream_eof(file_job_stream(cell->input), LANE_CONTENTS);
    cell->state = CELL_SENDING_INPUT;
    return 0;
}

static int cell_start(Run *run, Error *error) {
    Cell *cell = run->executor_state;
    Context *context = cell->context;
    if (!context)
        return fail(error, ENOENT, "the context was removed while this call waited its turn");
    if (context->interpreter && !streq(context->user ?: "", run->request.policy->user ?: ""))
        return fail(error, ESRCH,
                    "this context's interpreter runs as %s; restart it, or make another context, "
                    "to change the user",
                    context->user ?: "the image's user");
    if (context->died_unseen)
        lose_state(&run->result, "before this call");
    if (context->lost)
        lose_saved_state(&run->result, "was not saved", context->lost);
    free(TAKE(context->lost));
    context->died_unseen = false;
    if (!context->interpreter)
        TRY(start_interpreter(context, &run->runtime, run->request.policy->user, error));
    run->result.execution_count = ++context->info.executions;
    run_use_process(run, context->interpreter, false);
    if (buf_size(&run->request.input) > 0)
        return send_input(cell, error);
    send_request(cell);
    return 0;
}

static void interrupt(Cell *cell) {
    Process *interpreter = cell->context->interpreter;
    process_set_deadline(interpreter, 2 * (uint64_t)TICK_MS, true);
    process_signal(interpreter, cell->ticks < TICKS_MAX ? SIGINT : SIGKILL, false);
    process_signal_call(interpreter, cell->ticks == 0 ? SIGINT : SIGKILL);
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

static void cell_stop(Run *run) {
    Cell *cell = run->executor_state;
    if (cell->state == CELL_RUNNING && !cell->abandoned)
        interrupt(cell);
    else if (cell->state == CELL_SENDING_INPUT && !cell->abandoned)
        abandon(cell);
    else if (cell->owes_end)
        report_end(cell);
}

static bool cell_may_begin(const Run *run) {
    const Cell *cell = run->executor_state;
    return !cell->context || TAILQ_FIRST(&cell->context->cells) == cell;
}

static void cell_free(Run *run) {
    Cell *cell = run->executor_state;
    Context *context = cell->context;
    /* An interpreter that is still at work would give this call's answer to the next. */
    if (context && cell_in_progress(context) == cell)
        context_stop_interpreter(context);
    if (context)
        TAILQ_REMOVE(&context->cells, cell, link);
    if (context && !TAILQ_EMPTY(&context->cells))
        run_wake(TAILQ_FIRST(&context->cells)->run);
    conversion_cancel(cell->parsing);
    while (!TAILQ_EMPTY(&cell->held))
        held_free(cell, TAILQ_FIRST(&cell->held));
    event_free(cell->timer);
    free(cell);
}

static const Executor CELL_EXECUTOR = {
    .grace_ms = TICKS_MAX * TICK_MS + 5000,
    .freezes = true,
    .may_begin = cell_may_begin,
    .start = cell_start,
    .stop = cell_stop,
    .free = cell_free,
};

static int find_context(Contexts *contexts, const RunRequest *request, Context **out,
                        Error *error) {
    if (request->context) {
        if (!(*out = context_find(contexts, request->context)))
            return fail(error, EINVAL, "the sandbox has no such context");
        if ((*out)->info.language != request->language)
            return fail(error, EINVAL, "that context is for %s", (*out)->info.language->name);
        return 0;
    }
    return context_default(contexts, request->language, out, error);
}

int cell_enqueue(Run *run, Error *error) {
    Context *context;
    TRY(find_context(run->session->contexts, &run->request, &context, error));
    event_drop(&context->unused);
    Cell *cell = NEW(Cell);
    *cell = (Cell){.run = run, .context = context};
    cell->timer = timer_new(run->engine->base, on_tick, cell);
    TAILQ_INIT(&cell->held);
    TAILQ_INSERT_TAIL(&context->cells, cell, link);
    run->executor = &CELL_EXECUTOR;
    run->executor_state = cell;
    return 0;
}

int cell_start_ahead(Session *session, const Runtime *runtime, Error *error) {
    Context *context;
    TRY(context_default(session->contexts, runtime->language, &context, error));
    context_mark_unused(context);
    return start_interpreter(context, runtime, NULL, error);
}
