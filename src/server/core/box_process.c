/* A process is a run like any other, so it is checked, admitted and audited. */
#include "server/core/box_process.h"

#include "base/alloc.h"
#include "base/loop/timer.h"

/* A process that lasts longer gives its place among the server's runs back. If servers and idle
 * terminals kept theirs, the commands that are meant to talk to them could never start. */
#define SETTLING_MS 1000
#define HOLDS 2 /* on the box: its own, and its run's */

struct BoxProcess {
    ProcessInfo info;
    Box *box;
    TenantRun *run;
    Charge charge; /* for the command, its name and its description */
    bool wants_input, is_passive;
    struct event *settling, *feed;
    SandboxWatcher watcher;
    LIST_HEAD(, ProcessFollower) followers;
    TAILQ_HEAD(, ProcessInput) inputs;
    TAILQ_ENTRY(BoxProcess) link;
};

static const Error SANDBOX_ENDED = {ESHUTDOWN, "the sandbox has ended", ERROR_SANDBOX_GONE};

static void leave_queue(ProcessInput *input) {
    TAILQ_REMOVE(&input->process->inputs, input, link);
    input->process = NULL;
}

static void fail_inputs(BoxProcess *process, const Error *why) {
    for (ProcessInput *input; (input = TAILQ_FIRST(&process->inputs));) {
        leave_queue(input);
        input->done(input->arg, why);
    }
}

static void end(BoxProcess *process, const Result *result, const Error *why) {
    Box *box = process->box;
    TAILQ_REMOVE(&box->processes, process, link);
    sandbox_unwatch(box->sandbox, &process->watcher);
    for (ProcessFollower *follower; (follower = LIST_FIRST(&process->followers));) {
        LIST_REMOVE(follower, link);
        follower->process = NULL;
        follower->handler->ended(follower->arg, &process->info, result, why);
    }
    fail_inputs(process, why == &SANDBOX_ENDED ? why : &(Error){ENOENT, "the process has ended"});
    tenant_run_release(process->run);
    charge_clear(&process->charge);
    event_free(process->settling);
    event_free(process->feed);
    json_decref(process->info.description);
    free(process->info.name);
    box_count_passive(box, process->is_passive ? -HOLDS : 0);
    free(process);
    box_release(box);
}

static void keep_pace(BoxProcess *process) {
    const ProcessFollower *follower;
    bool behind = false;
    LIST_FOREACH (follower, &process->followers, link)
        behind |= follower->handler->is_behind && follower->handler->is_behind(follower->arg);
    tenant_run_pause_output(process->run, behind);
}

static void on_spawned(void *arg, uint32_t pid) {
    BoxProcess *process = arg;
    const ProcessFollower *follower;
    if (process->info.pid || !pid)
        return;
    process->info.pid = pid;
    timer_set(process->settling, SETTLING_MS);
    LIST_FOREACH (follower, &process->followers, link)
        if (follower->handler->started)
            follower->handler->started(follower->arg);
}

static void on_settled(evutil_socket_t fd, short what, void *arg) {
    tenant_run_to_background(((BoxProcess *)arg)->run);
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    BoxProcess *process = arg;
    const ProcessFollower *follower;
    if (!process->info.pid)
        return;
    LIST_FOREACH (follower, &process->followers, link)
        if (follower->handler->output)
            follower->handler->output(follower->arg, lane, data, size);
    keep_pace(process);
}

static void on_feed(evutil_socket_t fd, short what, void *arg) {
    BoxProcess *process = arg;
    Run *run = tenant_run_engine_run(process->run);
    for (ProcessInput *input; (input = TAILQ_FIRST(&process->inputs));) {
        size_t size = MIN(buf_size(&input->data), MUX_DATA_MAX);
        if (size > 0 && !process->wants_input)
            return;
        if (size > 0) {
            process->wants_input = run_input(run, buf_data(&input->data), size);
            buf_drain(&input->data, size);
            continue;
        }
        leave_queue(input);
        if (input->closes) {
            run_input(run, "", 0);
            process->info.input_open = false;
            fail_inputs(process, &(Error){EINVAL, "the process's standard input is closed"});
        }
        input->done(input->arg, NULL);
    }
}

static void on_wants_input(void *arg) {
    BoxProcess *process = arg;
    process->wants_input = true;
    event_soon(process->feed);
}

static void on_done(void *arg, Result *result) {
    BoxProcess *process = arg;
    if (box_is_open(process->box))
        end(process, result, NULL);
    else
        end(process, NULL, &SANDBOX_ENDED);
}

static void on_refused(void *arg, const Error *why) {
    end(arg, NULL, why);
}

static void on_sandbox_gone(void *arg, const Error *why) {
    end(arg, NULL, &SANDBOX_ENDED);
}

static int check_room(const Box *box, Error *error) {
    size_t count = 0;
    const BoxProcess *process;
    TAILQ_FOREACH (process, &box->processes, link)
        count++;
    if (count >= PROCESSES_MAX)
        return fail_as(error, ERROR_OVERLOADED, "a sandbox runs at most %d commands at once",
                       PROCESSES_MAX);
    return 0;
}

int box_process_start(Box *box, RunRequest *request, const char *name, json_t *description,
                      BoxProcess **out, Error *error) {
    static const TenantRunHandler handler = {.output = on_output,
                                             .done = on_done,
                                             .refused = on_refused,
                                             .spawned = on_spawned,
                                             .wants_input = on_wants_input};
    Charge charge = {&box->tenant->budget, .lasts = true};
    TRY(check_room(box, error));
    /* The run holds the same words again. */
    TRY(charge_try(&charge, 2 * cost_of_json(description) + strlen(name ?: ""), error));
    BoxProcess *process = *out = NEW(BoxProcess);
    *process = (BoxProcess){
        .info = {0, xstrdup(name), json_incref(description), request->terminal.wanted,
                 request->input_open},
        .box = box_hold(box),
        .charge = charge,
        .settling = timer_new(box->service->base, on_settled, process),
        .feed = timer_new(box->service->base, on_feed, process),
        .watcher = {.gone = on_sandbox_gone, .arg = process},
    };
    TAILQ_INIT(&process->inputs);
    TAILQ_INSERT_TAIL(&box->processes, process, link);
    sandbox_watch(box->sandbox, &process->watcher);
    process->run = tenant_run_start(box->service, box->tenant, box, request, &handler, process);
    return 0;
}

void box_process_make_passive(BoxProcess *process) {
    process->is_passive = true;
    box_count_passive(process->box, HOLDS);
}

const ProcessInfo *box_process_info(const BoxProcess *process) {
    return &process->info;
}

BoxProcess *box_process_next(const Box *box, const BoxProcess *previous) {
    BoxProcess *process = previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&box->processes);
    while (process && !process->info.pid)
        process = TAILQ_NEXT(process, link);
    return process;
}

int box_process_find(const Box *box, const char *name, uint32_t pid, BoxProcess **out,
                     Error *error) {
    for (BoxProcess *process = NULL; (process = box_process_next(box, process));) {
        const ProcessInfo *info = &process->info;
        if (name ? info->name && streq(info->name, name) : info->pid == pid) {
            *out = process;
            return 0;
        }
    }
    if (name)
        return fail(error, ENOENT, "no running process is named \"%.100s\"", name);
    return fail(error, ENOENT, "no running process has the pid %ju", (uintmax_t)pid);
}

void box_process_signal(BoxProcess *process, int signal) {
    run_signal(tenant_run_engine_run(process->run), signal);
}

int box_process_resize(BoxProcess *process, uint16_t rows, uint16_t columns, Error *error) {
    if (!process->info.terminal)
        return fail(error, EINVAL, "the process has no terminal");
    run_resize(tenant_run_engine_run(process->run), rows, columns);
    return 0;
}

void box_process_kill(BoxProcess *process) {
    run_cancel(tenant_run_engine_run(process->run));
}

int box_process_follow(BoxProcess *process, ProcessFollower *follower, Error *error) {
    size_t readers = 0;
    const ProcessFollower *other;
    LIST_FOREACH (other, &process->followers, link)
        readers += other->handler->output != NULL;
    if (follower->handler->output && readers >= FOLLOWERS_MAX)
        return fail_as(error, ERROR_OVERLOADED, "at most %d clients may follow one process",
                       FOLLOWERS_MAX);
    follower->process = process;
    LIST_INSERT_HEAD(&process->followers, follower, link);
    return 0;
}

void box_process_unfollow(ProcessFollower *follower) {
    BoxProcess *process = TAKE(follower->process);
    if (!process)
        return;
    LIST_REMOVE(follower, link);
    if (!process->info.pid && LIST_EMPTY(&process->followers))
        end(process, NULL, NULL);
    else
        keep_pace(process);
}

void box_process_follower_caught_up(const ProcessFollower *follower) {
    if (follower->process)
        keep_pace(follower->process);
}

void box_process_send_input(BoxProcess *process, ProcessInput *input) {
    input->process = process;
    TAILQ_INSERT_TAIL(&process->inputs, input, link);
    event_soon(process->feed);
}

void box_process_withdraw_input(ProcessInput *input) {
    if (!input->process)
        return;
    event_soon(input->process->feed);
    leave_queue(input);
}
