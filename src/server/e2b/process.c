/* A process is a run like any other, so it is checked, admitted and audited. Any number of calls
 * may follow its output, which goes at the pace of the slowest and is dropped while there is none.
 */
#include "server/e2b/process.h"

#include <ctype.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/text.h"
#include "server/core/json_field.h"
#include "server/core/request.h"
#include "server/e2b/routes.h"

#define PROCESSES_MAX 128 /* in one sandbox */
#define START_BYTES_MAX (256 * KIB)
/* A process that lasts longer gives its place among the server's runs back. If servers and idle
 * terminals kept theirs, the commands that are meant to talk to them could never start. */
#define SETTLING_MS 1000

struct Follower {
    Call *call;
    Process *process; /* NULL once it has ended */
    bool killed_it;   /* so it waits only for the end, with a unary call */
    LIST_ENTRY(Follower) link;
};

static const Error GONE = {ESHUTDOWN, "the sandbox has ended"};

static json_t *event_of(const char *name, json_t *fields) {
    return json_pack("{s{so}}", "event", name, fields);
}

/* Those who still follow it hear `why`. */
static void process_free(Process *process, const Error *why) {
    Follower *follower;
    LIST_FOREACH (follower, &process->followers, link) {
        follower->process = NULL;
        if (follower->killed_it)
            rpc_reply_empty(follower->call);
        else if (why)
            e2b_fail(follower->call, why);
        else
            rpc_end(follower->call);
    }
    feeders_fail(process, why == &GONE ? why : &(Error){ENOENT, "the process has ended"});
    tenant_run_release(process->run);
    TAILQ_REMOVE(&process->e2b->processes, process, link);
    process->e2b->process_count--;
    event_free(process->settling);
    json_decref(process->config);
    free(process->tag);
    free(process);
}

void processes_free(E2bSandbox *e2b) {
    while (!TAILQ_EMPTY(&e2b->processes))
        process_free(TAILQ_FIRST(&e2b->processes), &GONE);
}

static void keep_pace(Process *process) {
    const Follower *follower;
    bool behind = false;
    LIST_FOREACH (follower, &process->followers, link)
        behind |= !follower->killed_it && follower->call->client && !call_has_room(follower->call);
    tenant_run_pause_output(process->run, behind);
}

static void tell_followers(const Process *process, const char *name, json_t *fields) {
    cleanup_json json_t *event = event_of(name, fields);
    const Follower *follower;
    LIST_FOREACH (follower, &process->followers, link)
        if (!follower->killed_it)
            rpc_send(follower->call, json_incref(event));
}

static void on_follower_writable(void *arg) {
    const Follower *follower = arg;
    if (follower->process)
        keep_pace(follower->process);
}

static void on_follower_over(void *arg) {
    cleanup_free Follower *follower = arg;
    Process *process = follower->process;
    if (!process)
        return;
    LIST_REMOVE(follower, link);
    /* Nobody would know its id. */
    if (!process->pid)
        process_free(process, NULL);
    else
        keep_pace(process);
}

static Follower *follow(Call *call, Process *process) {
    static const CallHandler handler = {.writable = on_follower_writable, .over = on_follower_over};
    Follower *follower = NEW(Follower);
    *follower = (Follower){call, process};
    LIST_INSERT_HEAD(&process->followers, follower, link);
    call_attach(call, &handler, follower);
    return follower;
}

static void greet(Call *call, const Process *process) {
    rpc_begin(call, event_of("keepalive", json_object()));
    rpc_send(call, event_of("start", json_pack("{sI}", "pid", (json_int_t)process->pid)));
}

static void on_spawned(void *arg, uint32_t pid) {
    Process *process = arg;
    const Follower *follower;
    if (process->pid || !pid)
        return;
    process->pid = pid;
    timer_set(process->settling, SETTLING_MS);
    LIST_FOREACH (follower, &process->followers, link)
        greet(follower->call, process);
}

static void on_settled(evutil_socket_t fd, short what, void *arg) {
    tenant_run_to_background(((Process *)arg)->run);
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    Process *process = arg;
    const char *name = process->terminal ? "pty" : lane == LANE_STDERR ? "stderr" : "stdout";
    if (!process->pid || LIST_EMPTY(&process->followers))
        return;
    tell_followers(process, "data", json_pack("{so}", name, json_base64(data, size)));
    keep_pace(process);
}

static void on_wants_input(void *arg) {
    Process *process = arg;
    process->wants_input = true;
    feeders_advance(process);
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

static int failure_code(const Result *result) {
    switch (result->status) {
    case STATUS_TIMEOUT:
        return ETIMEDOUT;
    case STATUS_DENIED:
        return EPERM;
    case STATUS_RESOURCE_EXCEEDED:
        return EAGAIN;
    default:
        /* Once it has reached the sandbox, the fault is a missing program or folder. */
        return result->isolation.backend ? EINVAL : EIO;
    }
}

static void on_done(void *arg, const Result *result) {
    Process *process = arg;
    Error error;
    if (!box_is_open(process->e2b->box)) {
        process_free(process, &GONE);
    } else if (!process->pid || result->status == STATUS_TIMEOUT) {
        error_set(&error, failure_code(result), "%s", result->hint ?: "the command did not start");
        process_free(process, &error);
    } else {
        if (result->out.dropped + result->err.dropped > 0 && result->hint)
            on_output(process, LANE_STDERR, result->hint, strlen(result->hint));
        tell_followers(process, "end", end_to_json(result));
        process_free(process, NULL);
    }
}

static void on_refused(void *arg, const Error *why) {
    process_free(arg, why);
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

static int read_command(const Call *call, const E2bSandbox *e2b, RunRequest *request,
                        Error *error) {
    const char *program = NULL, *cwd = NULL, *timeout = http_get(&call->head, "Connect-Timeout-Ms");
    json_t *config = NULL, *env = NULL;
    uint64_t timeout_ms = 0;
    TRY(json_field_object(call->json, "process", &config, error));
    TRY(json_field_require(config, "cmd", error));
    TRY(json_field_string(config, "cmd", &program, error));
    strv_add(&request->args, program);
    TRY(json_field_strings(config, "args", &request->args, error));
    TRY(run_check_arguments(&request->args, error));
    request->wraps_script = wraps_script(&request->args);
    TRY(json_field_string(config, "cwd", &cwd, error));
    TRY(json_field_object(config, "envs", &env, error));
    if (timeout && !text_to_u64(timeout, 9999999999, &timeout_ms))
        return fail(error, EINVAL, "Connect-Timeout-Ms must be a number of at most 10 digits");
    return e2b_sandbox_prepare_run(e2b, env, cwd, (double)timeout_ms / 1000, request, error);
}

static int start(Call *call, E2bSandbox *e2b, Error *error) {
    static const TenantRunHandler handler = {.output = on_output,
                                             .done = on_done,
                                             .refused = on_refused,
                                             .spawned = on_spawned,
                                             .wants_input = on_wants_input};
    cleanup_run_request RunRequest request = {.input_open = true};
    const char *tag = NULL;
    if (buf_size(&call->body) > START_BYTES_MAX)
        return fail(error, EINVAL, "a command and its variables are over %ju KiB",
                    (uintmax_t)(START_BYTES_MAX / KIB));
    if (e2b->process_count == PROCESSES_MAX)
        return fail(error, EAGAIN, "a sandbox runs at most %d commands at once", PROCESSES_MAX);
    TRY(rpc_read_request(call, error));
    TRY(read_command(call, e2b, &request, error));
    TRY(read_size(call->json, &request.terminal.rows, &request.terminal.columns, error));
    TRY(json_field_string(call->json, "tag", &tag, error));
    TRY(json_field_bool(call->json, "stdin", &request.input_open, error));
    request.terminal.wanted = json_field_get(call->json, "pty") != NULL;
    request.input_open |= request.terminal.wanted;

    const json_t *config = json_field_get(call->json, "process");
    Process *process = NEW(Process);
    *process = (Process){
        .e2b = e2b,
        .config = json_pack("{sO sO* sO* sO*}", "cmd", json_field_get(config, "cmd"), "args",
                            json_field_get(config, "args"), "envs", json_field_get(config, "envs"),
                            "cwd", json_field_get(config, "cwd")),
        .tag = xstrdup(tag),
        .terminal = request.terminal.wanted,
        .input_open = request.input_open,
        .settling = timer_new(call->service->base, on_settled, process),
    };
    TAILQ_INIT(&process->feeders);
    TAILQ_INSERT_TAIL(&e2b->processes, process, link);
    e2b->process_count++;
    process->run =
        tenant_run_start(call->service, call->tenant, e2b->box, &request, &handler, process);
    follow(call, process);
    return 0;
}

void e2b_start(Call *call) {
    E2bSandbox *e2b = e2b_sandbox_for(call);
    Error error;
    if (e2b && start(call, e2b, &error) < 0)
        e2b_fail(call, &error);
}

int process_select(const E2bSandbox *e2b, const json_t *message, Process **out, Error *error) {
    json_t *selector = NULL;
    const char *tag = NULL;
    uint64_t pid = 0;
    TRY(json_field_require(message, "process", error));
    TRY(json_field_object(message, "process", &selector, error));
    TRY(json_field_count(selector, "pid", 0, UINT32_MAX, &pid, error));
    TRY(json_field_string(selector, "tag", &tag, error));
    Process *process;
    TAILQ_FOREACH (process, &e2b->processes, link) {
        if (process->pid &&
            (tag ? process->tag && streq(process->tag, tag) : process->pid == pid)) {
            *out = process;
            return 0;
        }
    }
    if (tag)
        return fail(error, ENOENT, "no running process has the tag \"%.100s\"", tag);
    return fail(error, ENOENT, "no running process has the pid %ju", (uintmax_t)pid);
}

Process *process_for(Call *call) {
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    Process *process = NULL;
    Error error;
    if (e2b && process_select(e2b, call->json, &process, &error) < 0)
        e2b_fail(call, &error);
    return process;
}

void e2b_follow(Call *call) {
    Process *process;
    Error error;
    if (rpc_read_request(call, &error) < 0) {
        e2b_fail(call, &error);
    } else if ((process = process_for(call))) {
        follow(call, process);
        greet(call, process);
    }
}

void e2b_processes(Call *call) {
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    if (!e2b)
        return;
    json_t *list = json_array();
    const Process *process;
    TAILQ_FOREACH (process, &e2b->processes, link)
        if (process->pid)
            json_array_append_new(list, json_pack("{sI sO ss*}", "pid", (json_int_t)process->pid,
                                                  "config", process->config, "tag", process->tag));
    call_reply_json(call, 200, json_pack("{so}", "processes", list));
}

void e2b_signal(Call *call) {
    Process *process = process_for(call);
    const char *name = json_c_string(json_field_get(call->json, "signal")) ?: "";
    if (!process)
        return;
    if (streq(name, "SIGNAL_SIGKILL")) {
        follow(call, process)->killed_it = true;
        run_cancel(tenant_run_engine_run(process->run));
    } else if (streq(name, "SIGNAL_SIGTERM")) {
        run_signal(tenant_run_engine_run(process->run), SIGTERM);
        rpc_reply_empty(call);
    } else {
        e2b_fail(call, &(Error){EINVAL, "the signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM"});
    }
}

void e2b_resize(Call *call) {
    const Process *process = process_for(call);
    Error error = {EINVAL, "the process has no terminal"};
    uint16_t rows, columns;
    if (!process)
        return;
    if (!process->terminal || read_size(call->json, &rows, &columns, &error) < 0) {
        e2b_fail(call, &error);
        return;
    }
    run_resize(tenant_run_engine_run(process->run), rows, columns);
    rpc_reply_empty(call);
}
