/* Translates E2B's calls about commands and terminals for the core's table of processes. */
#include "server/e2b/process.h"

#include <ctype.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/text.h"
#include "server/core/json_field.h"
#include "server/e2b/account.h"
#include "server/e2b/routes.h"
#include "server/http/reading.h"

#define START_BYTES_MAX (256 * KIB)

/* A call that streams a process's events, or waits for the end of one that it killed. */
typedef struct Following {
    Call *call;
    ProcessFollower follower;
} Following;

static json_t *event_of(const char *name, json_t *fields) {
    return json_pack("{s{so}}", "event", name, fields);
}

static void on_started(void *arg) {
    const Following *following = arg;
    json_int_t pid = box_process_info(following->follower.process)->pid;
    rpc_begin(following->call, event_of("keepalive", json_object()));
    rpc_send(following->call, event_of("start", json_pack("{sI}", "pid", pid)));
}

/* Base64 needs no escapes, and jansson would take many times as long to find that out. */
static void send_output(Call *call, const ProcessInfo *info, unsigned lane, const void *data,
                        size_t size) {
    const char *name = info->terminal ? "pty" : lane == LANE_STDERR ? "stderr" : "stdout";
    cleanup_buf Buf message = {0};
    buf_printf(&message, "{\"event\":{\"data\":{\"%s\":\"", name);
    base64_encode(&message, data, size);
    buf_add_text(&message, "\"}}}");
    rpc_send_text(call, &message);
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    const Following *following = arg;
    send_output(following->call, box_process_info(following->follower.process), lane, data, size);
}

static bool is_behind(void *arg) {
    Call *call = ((Following *)arg)->call;
    return call->client && !call_has_room(call);
}

/* In the words of Go's os/exec, which is what E2B's programs are used to. */
static json_t *end_to_json(const Result *result) {
    int signal = result->status == STATUS_CANCELLED ? SIGKILL : result->signal;
    cleanup_free char *status = signal ? xasprintf("signal: %s", strsignal(signal))
                                       : xasprintf("exit status %d", result->exit_code);
    for (char *at = status; *at; at++)
        *at = (char)tolower((uint8_t)*at);
    bool is_our_doing = result->limit || json_array_size(result->denials) > 0 ||
                        result->status == STATUS_SANDBOX_ERROR;
    cleanup_free char *message =
        is_our_doing && result->hint ? xasprintf("%s: %s", status, result->hint) : xstrdup(status);
    return json_pack("{si sb so so*}", "exitCode", signal ? -1 : result->exit_code, "exited",
                     !signal, "status", json_from_text(status), "error",
                     result->exit_code ? json_from_text(message) : NULL);
}

static void explain_failure(const Result *result, Error *error) {
    const char *why = result->hint ?: "the command did not start";
    if (result->status == STATUS_TIMEOUT)
        error_set(error, ETIMEDOUT, "%s", why);
    else if (result->status == STATUS_DENIED)
        error_set_kind(error, ERROR_DENIED, "%s", why);
    else if (result->status == STATUS_RESOURCE_EXCEEDED)
        error_set_kind(error, ERROR_OVERLOADED, "%s", why);
    else /* Once it has reached the sandbox, the fault is a missing program or folder. */
        error_set(error, result->isolation.backend ? EINVAL : EIO, "%s", why);
}

static void on_ended(void *arg, const ProcessInfo *info, const Result *result, const Error *why) {
    Call *call = ((Following *)arg)->call;
    Error error;
    if (why) {
        e2b_fail(call, why);
    } else if (!info->pid || result->status == STATUS_TIMEOUT) {
        explain_failure(result, &error);
        e2b_fail(call, &error);
    } else {
        if (result->out.dropped + result->err.dropped > 0 && result->hint)
            send_output(call, info, LANE_STDERR, result->hint, strlen(result->hint));
        rpc_send(call, event_of("end", end_to_json(result)));
        rpc_end(call);
    }
}

static void on_killed(void *arg, const ProcessInfo *info, const Result *result, const Error *why) {
    rpc_reply_empty(((Following *)arg)->call);
}

static const FollowerHandler STREAMS_EVENTS = {on_started, on_output, is_behind, on_ended};
static const FollowerHandler AWAITS_END = {.ended = on_killed};

static void on_writable(void *arg) {
    box_process_follower_caught_up(&((Following *)arg)->follower);
}

static void on_over(void *arg) {
    cleanup_free Following *following = arg;
    box_process_unfollow(&following->follower);
}

static void follow(Call *call, BoxProcess *process, const FollowerHandler *handler) {
    static const CallHandler call_handler = {.writable = on_writable, .over = on_over};
    Error error;
    Following *following = NEW(Following);
    *following = (Following){call, {handler, following}};
    call_attach(call, &call_handler, following);
    if (box_process_follow(process, &following->follower, &error) < 0)
        e2b_fail(call, &error);
    else if (handler->started && box_process_info(process)->pid)
        handler->started(following);
}

static int read_size(const json_t *message, uint16_t *rows, uint16_t *columns, Error *error) {
    json_t *pty = NULL, *size = NULL;
    uint64_t height = 24, width = 80;
    TRY(json_field_object(message, "pty", &pty, error));
    TRY(json_field_object(pty, "size", &size, error));
    TRY(json_field_count(size, "rows", 0, UINT16_MAX, &height, error));
    TRY(json_field_count(size, "cols", 0, UINT16_MAX, &width, error));
    *rows = (uint16_t)height;
    *columns = (uint16_t)width;
    return 0;
}

/* Whether these are the words that the clients put around every command line. */
static bool wraps_script(const Strv *args) {
    return args->count == 4 && streq(args->items[0], "/bin/bash") && streq(args->items[1], "-l") &&
           streq(args->items[2], "-c");
}

static int read_command(Reading *reading, Error *error) {
    RunRequest *request = &reading->request;
    const char *program = NULL, *cwd = NULL;
    json_t *config = NULL, *env = NULL;
    TRY(json_field_object(reading->body, "process", &config, error));
    TRY(json_field_require(config, "cmd", error));
    TRY(json_field_string(config, "cmd", &program, error));
    strv_add(&request->args, program);
    TRY(json_field_strings(config, "args", &request->args, error));
    TRY(run_check_arguments(&request->args, error));
    request->wraps_script = wraps_script(&request->args);
    TRY(json_field_string(config, "cwd", &cwd, error));
    TRY(json_field_object(config, "envs", &env, error));
    reading->asked = e2b_run_policy(reading->sandbox_id, env, cwd);
    return 0;
}

static int choose_account(const Call *call, const Box *box, RunRequest *request, Error *error) {
    const char *cwd = json_c_string(json_field_get(json_field_get(call->json, "process"), "cwd"));
    const E2bSandbox *e2b = e2b_sandbox_of(box);
    E2bAccount account;
    TRY(e2b_account_of(call, e2b, &account, error));
    return e2b_run_as(e2b, &account, cwd, request, error);
}

static int start(Call *call, Box *box, RunRequest *request, BoxProcess **out, Error *error) {
    const char *tag = NULL, *timeout = http_get(&call->head, "Connect-Timeout-Ms");
    uint64_t timeout_ms = 0;
    if (timeout && !text_to_u64(timeout, 9999999999, &timeout_ms))
        return fail(error, EINVAL, "Connect-Timeout-Ms must be a number of at most 10 digits");
    TRY(choose_account(call, box, request, error));
    e2b_set_bounds(call->service, (double)timeout_ms / 1000, request);
    request->input_open = true;
    TRY(read_size(call->json, &request->terminal.rows, &request->terminal.columns, error));
    TRY(json_field_string(call->json, "tag", &tag, error));
    TRY(json_field_bool(call->json, "stdin", &request->input_open, error));
    request->terminal.wanted = json_field_get(call->json, "pty") != NULL;
    request->input_open |= request->terminal.wanted;

    const json_t *given = json_field_get(call->json, "process");
    cleanup_json json_t *config =
        json_pack("{sO sO* sO* sO*}", "cmd", json_field_get(given, "cmd"), "args",
                  json_field_get(given, "args"), "envs", json_field_get(given, "envs"), "cwd",
                  json_field_get(given, "cwd"));
    return box_process_start(box, request, tag, config, out, error);
}

static void on_command_read(Call *call, Box *box, RunRequest *request) {
    BoxProcess *process;
    Error error;
    if (start(call, box, request, &process, &error) < 0)
        e2b_fail(call, &error);
    else
        follow(call, process, &STREAMS_EVENTS);
}

static void on_start_parsed(Call *call) {
    static const RequestReader reader = {read_command, on_command_read, e2b_fail};
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    if (e2b)
        call_read_request(call, e2b->box, &reader);
}

void e2b_start(Call *call) {
    Error error;
    if (buf_size(&call->body) <= START_BYTES_MAX) {
        rpc_read_request(call, on_start_parsed);
        return;
    }
    error_set(&error, EINVAL, "a command and its variables are over %ju KiB",
              (uintmax_t)(START_BYTES_MAX / KIB));
    e2b_fail(call, &error);
}

int e2b_select_process(const E2bSandbox *e2b, const json_t *message, BoxProcess **out,
                       Error *error) {
    json_t *selector = NULL;
    const char *tag = NULL;
    uint64_t pid = 0;
    TRY(json_field_require(message, "process", error));
    TRY(json_field_object(message, "process", &selector, error));
    TRY(json_field_count(selector, "pid", 0, UINT32_MAX, &pid, error));
    TRY(json_field_string(selector, "tag", &tag, error));
    int result = box_process_find(e2b->box, tag, (uint32_t)pid, out, error);
    if (result < 0 && tag)
        return fail(error, ENOENT, "no running process has the tag \"%.100s\"", tag);
    return result;
}

BoxProcess *e2b_process_for(Call *call) {
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    BoxProcess *process = NULL;
    Error error;
    if (e2b && e2b_select_process(e2b, call->json, &process, &error) < 0)
        e2b_fail(call, &error);
    return process;
}

static void on_follow_parsed(Call *call) {
    BoxProcess *process = e2b_process_for(call);
    if (process)
        follow(call, process, &STREAMS_EVENTS);
}

void e2b_follow(Call *call) {
    rpc_read_request(call, on_follow_parsed);
}

void e2b_processes(Call *call) {
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    if (!e2b)
        return;
    json_t *list = json_array();
    for (const BoxProcess *process = NULL; (process = box_process_next(e2b->box, process));) {
        const ProcessInfo *info = box_process_info(process);
        json_array_append_new(list, json_pack("{sI sO ss*}", "pid", (json_int_t)info->pid, "config",
                                              info->description, "tag", info->name));
    }
    call_reply_json(call, 200, json_pack("{so}", "processes", list));
}

void e2b_signal(Call *call) {
    BoxProcess *process = e2b_process_for(call);
    const char *name = json_c_string(json_field_get(call->json, "signal")) ?: "";
    if (!process)
        return;
    if (streq(name, "SIGNAL_SIGKILL")) {
        follow(call, process, &AWAITS_END);
        box_process_kill(process);
    } else if (streq(name, "SIGNAL_SIGTERM")) {
        box_process_signal(process, SIGTERM);
        rpc_reply_empty(call);
    } else {
        e2b_fail(call, &(Error){EINVAL, "the signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM"});
    }
}

void e2b_resize(Call *call) {
    BoxProcess *process = e2b_process_for(call);
    Error error;
    uint16_t rows, columns;
    if (!process)
        return;
    if (read_size(call->json, &rows, &columns, &error) < 0 ||
        box_process_resize(process, rows, columns, &error) < 0)
        e2b_fail(call, &error);
    else
        rpc_reply_empty(call);
}
