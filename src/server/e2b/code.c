/* The code interpreter: calls to contexts, answered with a JSON object a line. There is no
 * heartbeat, because the Python client counts its timeout from the last byte that came. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/loop/timer.h"
#include "base/text.h"
#include "language/java.h"
#include "run/session/context.h"
#include "server/core/json_field.h"
#include "server/e2b/entry.h"
#include "server/e2b/routes.h"
#include "server/http/reading.h"

/* How long, and up to what size, the start of a line waits for its end. */
#define HELD_MS 250
#define HELD_MAX (64 * KIB)

static const struct {
    const char *type, *field;
} FORMATS[] = {
    {"text/plain", "text"},        {"text/html", "html"},
    {"text/markdown", "markdown"}, {"text/latex", "latex"},
    {"image/svg+xml", "svg"},      {"image/png", "png"},
    {"image/jpeg", "jpeg"},        {"application/pdf", "pdf"},
    {"application/json", "json"},  {"application/javascript", "javascript"},
    {"e2b/data", "data"},          {"e2b/chart", "chart"},
};

/* For a failure that the interpreter did not name itself. */
static const char *const ERROR_NAMES[] = {
    [STATUS_ERROR] = "ExitError",
    [STATUS_TIMEOUT] = "TimeoutError",
    [STATUS_RESOURCE_EXCEEDED] = "ResourceError",
    [STATUS_DENIED] = "PermissionError",
    [STATUS_CANCELLED] = "CancelledError",
    [STATUS_SANDBOX_ERROR] = "SandboxError",
};

typedef struct Execution {
    Call *call;
    Box *box;
    TenantRun *run;
    Buf held[2]; /* of stdout and stderr: the start of a line whose end has not come */
    struct event *flush;
    size_t results_sent;
    bool is_java_cell;
} Execution;

/* Takes `fields`. In ASCII, since the JavaScript client decodes each chunk by itself. */
static void add_line(Buf *out, const char *type, json_t *fields) {
    json_object_set_new(fields, "type", json_string(type));
    json_append(out, fields, JSON_ENSURE_ASCII);
    put_u8(out, '\n');
    json_decref(fields);
}

static void add_output(Buf *out, unsigned lane, const char *text, size_t size) {
    if (size > 0)
        add_line(out, lane == LANE_STDERR ? "stderr" : "stdout",
                 json_pack("{so sI}", "text", json_from_bytes(text, size), "timestamp",
                           (json_int_t)(clock_unix() * 1e9)));
}

static void on_started(void *arg) {
    Call *call = ((Execution *)arg)->call;
    http_add(&call->reply, "X-Accel-Buffering", "no");
    call_begin(call, 200, "application/x-ndjson", HTTP_STREAMED);
}

static void send_held(Execution *execution, unsigned lane, size_t size) {
    cleanup_buf Buf line = {0};
    Buf *held = &execution->held[lane == LANE_STDERR];
    /* E2B's Java gives what println() prints and the end of its line as two entries. */
    size_t apart = execution->is_java_cell && size > 0 && buf_data(held)[size - 1] == '\n';
    add_output(&line, lane, buf_data(held), size - apart);
    add_output(&line, lane, "\n", apart);
    buf_drain(held, size);
    call_send(execution->call, buf_data(&line), buf_size(&line));
    tenant_run_pause_output(execution->run, !call_has_room(execution->call));
}

static void on_flush(evutil_socket_t fd, short what, void *arg) {
    Execution *execution = arg;
    for (unsigned lane = LANE_STDOUT; lane <= LANE_STDERR; lane++) {
        const Buf *held = &execution->held[lane == LANE_STDERR];
        send_held(execution, lane, utf8_whole(buf_data(held), buf_size(held)));
    }
}

/* Programs take each entry of the logs for whole lines, but print() writes a word at a time. */
static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    Execution *execution = arg;
    Buf *held = &execution->held[lane == LANE_STDERR];
    const char *newline = memrchr(data, '\n', size);
    size_t rest = newline ? size - (size_t)(newline + 1 - (const char *)data) : 0;
    buf_add(held, data, size);
    if (newline)
        send_held(execution, lane, buf_size(held) - rest);
    if (buf_size(held) > HELD_MAX)
        send_held(execution, lane, utf8_whole(buf_data(held), buf_size(held)));
    if (buf_size(&execution->held[0]) + buf_size(&execution->held[1]) == 0)
        event_del(execution->flush);
    else if (!evtimer_pending(execution->flush, NULL))
        timer_set(execution->flush, HELD_MS);
}

/* E2B shows a string without the quotes that a notebook puts around it. */
static void unquote(json_t *fields) {
    const json_t *value = json_object_get(fields, "text");
    const char *text = json_string_value(value);
    size_t size = json_string_length(value);
    if (size >= 2 && (text[0] == '\'' || text[0] == '"') && text[size - 1] == text[0])
        json_object_set_new(fields, "text", json_stringn(text + 1, size - 2));
}

static json_t *bundle_to_json(json_t *bundle, bool is_main) {
    json_t *extra = json_copy(bundle);
    json_t *fields = json_pack("{sb so}", "is_main_result", is_main, "extra", extra);
    for (size_t i = 0; i < COUNT(FORMATS); i++) {
        json_t *form = json_object_get(bundle, FORMATS[i].type);
        if (form)
            json_object_set(fields, FORMATS[i].field, form);
        json_object_del(extra, FORMATS[i].type);
    }
    unquote(fields);
    return fields;
}

typedef struct Line {
    const char *type;
    json_t *fields;
} Line;

/* Python sends a chart as JSON in a string, so that a large one does not use up the values that a
 * call's results may hold. It is parsed here, where a long line is on a worker. */
static void unpack_chart(json_t *fields) {
    const json_t *text = json_object_get(fields, "chart");
    json_t *chart = NULL;
    Error error;
    if (!json_is_string(text))
        return;
    if (parse_client_json(json_string_value(text), json_string_length(text), &chart, &error) < 0)
        json_object_set_new(json_object_get(fields, "extra"), "hutch/note",
                            json_sprintf("The chart was left out: %s.", error.code == EMSGSIZE
                                                                            ? error.message
                                                                            : "it is not JSON"));
    json_object_set_new(fields, "chart", chart ?: json_null());
}

static void format_line(Buf *out, void *value) {
    Line *line = value;
    unpack_chart(line->fields);
    add_line(out, line->type, TAKE(line->fields));
}

static void release_line(void *value) {
    cleanup_free Line *line = value;
    json_decref(line->fields);
}

/* Takes `fields`, which may be large. */
static void send_line(Call *call, const char *type, json_t *fields) {
    static const Formatter formatter = {format_line, release_line};
    Line *line = NEW(Line);
    *line = (Line){type, fields};
    call_send_formatted(call, &formatter, line, json_weight(fields, UINT64_MAX));
}

static void on_displayed(void *arg, json_t *bundle, bool is_main) {
    Execution *execution = arg;
    on_flush(-1, 0, execution);
    send_line(execution->call, "result", bundle_to_json(bundle, is_main));
    execution->results_sent++;
    tenant_run_pause_output(execution->run, !call_has_room(execution->call));
}

static bool is_own_error(const Result *result) {
    return result->status == STATUS_ERROR && result->error;
}

static json_t *error_to_json(const Result *result) {
    json_t *traceback = json_object_get(result->error, "traceback");
    if (is_own_error(result))
        return json_pack("{sO sO sO}", "name", json_object_get(result->error, "name"), "value",
                         json_object_get(result->error, "message"), "traceback", traceback);
    return json_pack("{ss so so}", "name", ERROR_NAMES[result->status], "value",
                     result->hint ? json_from_text(result->hint)
                                  : json_sprintf("exit status %d", result->exit_code),
                     "traceback", traceback ? json_incref(traceback) : json_string(""));
}

/* What was lost or refused must be told, and stderr is the only place left for it. */
static void add_hint(Buf *out, const Result *result) {
    bool in_error = result->status != STATUS_SUCCESS && !is_own_error(result);
    bool is_advice =
        is_own_error(result) && !result->state_lost && json_array_size(result->denials) == 0;
    if (!result->hint || in_error || is_advice)
        return;
    cleanup_free char *line = xasprintf("hutch: %s\n", result->hint);
    add_output(out, LANE_STDERR, line, strlen(line));
}

static void on_done(void *arg, Result *result) {
    Execution *execution = arg;
    cleanup_buf Buf lines = {0};
    event_del(execution->flush);
    if (!box_is_open(execution->box)) {
        e2b_fail(execution->call, &(Error){ESHUTDOWN, "the sandbox has ended", ERROR_SANDBOX_GONE});
        return;
    }
    for (unsigned lane = LANE_STDOUT; lane <= LANE_STDERR; lane++) {
        const Buf *held = &execution->held[lane == LANE_STDERR];
        add_output(&lines, lane, buf_data(held), buf_size(held));
    }
    add_hint(&lines, result);
    call_send(execution->call, buf_data(&lines), buf_size(&lines));
    for (size_t i = execution->results_sent; i < json_array_size(result->results); i++)
        send_line(
            execution->call, "result",
            bundle_to_json(json_array_get(result->results, i), (int)i == result->main_result));
    if (result->status != STATUS_SUCCESS)
        send_line(execution->call, "error", error_to_json(result));
    if (result->execution_count > 0)
        send_line(execution->call, "number_of_executions",
                  json_pack("{sI}", "execution_count", (json_int_t)result->execution_count));
    send_line(execution->call, "end_of_execution", json_object());
    call_end(execution->call);
}

static void on_refused(void *arg, const Error *why) {
    e2b_fail(((Execution *)arg)->call, why);
}

static void on_writable(void *arg) {
    tenant_run_pause_output(((Execution *)arg)->run, false);
}

/* A client that leaves has reached its timeout. The code is interrupted and its context kept. */
static void on_over(void *arg) {
    Execution *execution = arg;
    tenant_run_release(execution->run);
    box_release(execution->box);
    event_free(execution->flush);
    buf_clear(&execution->held[0]);
    buf_clear(&execution->held[1]);
    free(execution);
}

static int find_context(const E2bSandbox *e2b, const char *id, Context **out, Error *error) {
    *out = context_find(e2b->box->session->contexts, id);
    return *out ? 0 : fail(error, ENOENT, "there is no context \"%.80s\"", id);
}

static int read_execution(Reading *reading, Error *error) {
    const json_t *body = reading->body;
    RunRequest *request = &reading->request;
    const char *language = NULL, *id = NULL;
    json_t *env = NULL;
    TRY(json_field_require(body, "code", error));
    TRY(json_field_bytes(body, "code", NULL, &request->code, error));
    TRY(json_field_string(body, "language", &language, error));
    TRY(json_field_string(body, "context_id", &id, error));
    TRY(json_field_object(body, "env_vars", &env, error));
    if (id && language)
        return fail(error, EINVAL, "give a context or a language, not both");
    request->context = xstrdup(id);
    reading->asked = e2b_run_policy(reading->sandbox_id, env, NULL);
    return id ? 0 : request_language(reading->service, language, &request->language, error);
}

static void execute(Call *call, Box *box, RunRequest *request) {
    static const TenantRunHandler tenant_run_handler = {on_started, on_output, on_done, on_refused,
                                                        .displayed = on_displayed};
    static const CallHandler call_handler = {.writable = on_writable, .over = on_over};
    const E2bSandbox *e2b = e2b_sandbox_of(box);
    Context *context = NULL;
    Error error;
    if (request->context && find_context(e2b, request->context, &context, &error) < 0) {
        e2b_fail(call, &error);
        return;
    }
    if (context)
        request->language = context_info(context)->language;
    e2b_set_bounds(call->service, 0, request);
    Execution *execution = NEW(Execution);
    *execution = (Execution){call, box_hold(e2b->box)};
    execution->is_java_cell =
        language_is_java(request->language) && (context || !java_is_program(&request->code));
    execution->flush = timer_new(call->service->base, on_flush, execution);
    execution->run =
        tenant_run_start(call->service, call->tenant, box, request, &tenant_run_handler, execution);
    call_attach(call, &call_handler, execution);
    json_decref(TAKE(call->json));
}

void e2b_execute(Call *call) {
    static const RequestReader reader = {read_execution, execute, e2b_fail};
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    if (e2b)
        call_read_request(call, e2b->box, &reader);
}

static json_t *context_to_json(const Context *context) {
    const ContextInfo *info = context_info(context);
    return json_pack("{ss ss so}", "id", info->id, "language", info->language->name, "cwd",
                     json_from_text(info->cwd));
}

static int create_context(const Call *call, const E2bSandbox *e2b, Context **out, Error *error) {
    const char *name = NULL;
    const Language *language;
    cleanup_free char *cwd = NULL;
    TRY(json_field_string(call->json, "language", &name, error));
    TRY(e2b_read_path(call->json, "cwd", &cwd, error));
    TRY(request_language(call->service, name, &language, error));
    return context_create(e2b->box->session->contexts, language, cwd, out, error);
}

void e2b_create_context(Call *call) {
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    Context *context;
    Error error;
    if (e2b && create_context(call, e2b, &context, &error) < 0)
        e2b_fail(call, &error);
    else if (e2b)
        call_reply_json(call, 200, context_to_json(context));
}

/* E2B has these from the start. Making one starts no interpreter, and a full sandbox does without.
 */
static void add_default_contexts(const Service *service, Contexts *contexts) {
    static const char *const names[] = {"python", "javascript"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const Language *language;
        Context *context;
        Error error;
        if (request_language(service, names[i], &language, &error) == 0)
            context_default(contexts, language, &context, &error);
    }
}

static void list_contexts(json_t *list, Contexts *contexts, bool defaults) {
    const Context *context;
    for (size_t i = 0; (context = context_at(contexts, i)); i++)
        if (context_info(context)->is_default == defaults)
            json_array_append_new(list, context_to_json(context));
}

void e2b_contexts(Call *call) {
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    if (!e2b)
        return;
    Contexts *contexts = e2b->box->session->contexts;
    json_t *list = json_array();
    add_default_contexts(call->service, contexts);
    list_contexts(list, contexts, true);
    list_contexts(list, contexts, false);
    call_reply_json(call, 200, list);
}

static void act_on_context(Call *call, void (*act)(Context *context)) {
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    Context *context;
    Error error;
    if (e2b && find_context(e2b, call->params[0], &context, &error) < 0) {
        e2b_fail(call, &error);
    } else if (e2b) {
        act(context);
        call_reply(call, 204, NULL, NULL, 0);
    }
}

void e2b_restart_context(Call *call) {
    act_on_context(call, context_restart);
}

void e2b_remove_context(Call *call) {
    act_on_context(call, context_remove);
}
