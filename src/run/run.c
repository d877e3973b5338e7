/* A run goes through its phases in order, and may skip to the end from any of them. The end is
 * always reached through the loop, so no callback finds its run freed beneath it. */
#include "run/run.h"

#include <signal.h>

#include "backend/level.h"
#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/path.h"
#include "packages/packages.h"
#include "policy/commands.h"
#include "run/audit.h"
#include "run/cache.h"
#include "run/collect.h"
#include "run/diagnosis.h"
#include "run/driver.h"
#include "run/request.h"
#include "run/state.h"
#include "sandbox/files.h"
#include "sandbox/upload.h"

/* How long a guest may make no progress with files before it is taken to be stalling. */
#define STALL_MS 60000
/* Progress buys time, up to that much ahead, so a trickle cannot hold a run open for ever. */
#define MS_PER_FILE 1000
#define BYTES_PER_MS 16.0
#define DENIAL_HINTS_MAX 3
/* The most that FILES_INLINE adds to a result. */
#define INLINE_BASE64_MAX (64 * MIB / 3 * 4)
/* A run whose commands take longer to check is counted as waiting. */
#define CHECK_PATIENCE_MS 50
/* How far behind our own timer hutch-init's is, so that it acts only when the loop is late. */
#define BACKSTOP_DELAY_MS 25

static void stop_work(Run *run) {
    event_del(run->timer);
    packages_free(TAKE(run->packages));
    upload_free(TAKE(run->upload));
    collector_free(TAKE(run->collector));
    run->stream = NULL;
    if (run->executor_live)
        run->executor->free(&run->job);
    run->executor_live = false;
}

static void measure(Run *run) {
    Usage *usage = &run->evidence.usage;
    sandbox_usage(run->job.sandbox, usage);
    usage->cpu_ms = MAX(usage->cpu_ms - run->usage_before.cpu_ms, 0);
    usage->memory_kills -= MIN(usage->memory_kills, run->usage_before.memory_kills);
    usage->refused_forks -= MIN(usage->refused_forks, run->usage_before.refused_forks);
}

static void run_free(Run *run) {
    if (run->job.sandbox)
        sandbox_unwatch(run->job.sandbox, &run->watcher);
    sandbox_unref(run->job.sandbox);
    cache_loan_free(run->cache);
    event_free(run->timer);
    event_free(run->step);
    free(run->job.source);
    free(run->job.own_dir);
    strv_clear(&run->job.env);
    buf_clear(&run->evidence.stderr_tail);
    strv_clear(&run->evidence.denial_hints);
    runtime_clear(&run->runtime);
    run_request_clear(&run->request);
    result_clear(&run->result);
    free(run);
}

static void on_end_recorded(void *arg, const Error *why) {
    Run *run = arg;
    if (why)
        result_add_hint(&run->result, "The end of this run could not be audited: %s.",
                        why->message);
    run->handler->done(run->arg, &run->result);
    run_free(run);
}

static void record_end(Run *run) {
    Error error;
    run->record = (AuditWaiter){on_end_recorded, run};
    if (run->audited && run_audit_end(run->engine, &run->result, &error) < 0)
        on_end_recorded(run, &error);
    else if (!run->audited || !audit_wait(run->engine->audit, &run->record))
        on_end_recorded(run, NULL);
}

static void deliver(Run *run) {
    Job *job = &run->job;
    stop_work(run);
    if (job->sandbox && job->fresh)
        sandbox_kill(job->sandbox);
    else if (job->source)
        file_request_send(job->sandbox, STREAM_REMOVE, job->own_dir);
    if (job->sandbox && run->result.isolation.backend)
        measure(run);
    if (!job->fresh && sandbox_state(job->sandbox) >= SANDBOX_TEARDOWN)
        run->result.state_lost = true;
    diagnose(job, &run->evidence);
    record_end(run);
}

static void stop_clock(Run *run) {
    if (run->phase == EXECUTING)
        run->result.duration_ms = clock_ms() - run->began_ms;
}

/* `failure` is NULL if the evidence says enough. */
static void end_run(Run *run, const Error *failure) {
    if (run->phase == ENDING)
        return;
    if (failure)
        run->evidence.failure = *failure;
    stop_clock(run);
    run->phase = ENDING;
    event_del(run->timer);
    event_soon(run->step);
}

/* When the whole sandbox is ending, the reason comes with `gone`. */
static void fail_run(Run *run, const Error *failure) {
    if (sandbox_state(run->job.sandbox) != SANDBOX_TEARDOWN)
        end_run(run, failure);
}

static void expect_progress(Run *run, double within_ms) {
    run->stalls_at_ms = clock_ms() + within_ms;
    timer_set(run->timer, within_ms);
}

static void on_progress(void *arg, unsigned files, size_t bytes) {
    Run *run = arg;
    double left_ms = MAX(run->stalls_at_ms - clock_ms(), 0);
    if (run->phase == UPLOADING || run->phase == COLLECTING)
        expect_progress(run, MIN(left_ms + files * MS_PER_FILE + bytes / BYTES_PER_MS, STALL_MS));
}

static int on_collected_file(void *arg, const Entry *entry, const void *data, size_t size,
                             Error *error) {
    Run *run = arg;
    return run->handler->file(run->arg, entry, data, size, error);
}

static void on_collected(void *arg) {
    fail_run(arg, NULL);
}

static double time_left_ms(const Run *run) {
    return run->began_ms + run->request.policy->timeout_s * 1000 - clock_ms();
}

uint64_t job_backstop_ms(const Job *job) {
    double left_ms = time_left_ms((const Run *)job);
    return job->request->policy->timeout_s > 0 ? (uint64_t)MAX(left_ms, 0) + BACKSTOP_DELAY_MS : 0;
}

/* How much the code left is not known yet, so room is asked for the most that it can be. */
static void collect(Run *run) {
    event_del(run->timer);
    if (run->request.file_return == FILES_INLINE && run->handler->may_collect &&
        !run->handler->may_collect(run->arg, INLINE_BASE64_MAX))
        return;
    run->phase = COLLECTING;
    expect_progress(run, STALL_MS);
    collector_start(run->collector);
}

void job_finished(Job *job, const Exit *exit, const Error *error) {
    Run *run = (Run *)job;
    if (run->phase != EXECUTING)
        return;
    if (!exit) {
        fail_run(run, error);
        return;
    }
    /* hutch-init kept the deadline, and its word has come before our timer's turn. */
    if (exit->signal == SIGKILL && !run->evidence.interruption &&
        run->request.policy->timeout_s > 0 && time_left_ms(run) <= 0)
        run->evidence.interruption = TIMED_OUT;
    run->evidence.exit = *exit;
    run->evidence.exited = true;
    if (!run->collector) {
        end_run(run, NULL);
        return;
    }
    stop_clock(run);
    run->phase = EXITED;
    collect(run);
}

static void execute(Run *run) {
    static const CollectHandler handler = {on_progress, on_collected_file, on_collected};
    Error error;
    if (run->request.file_return != FILES_IGNORED)
        run->collector = collector_new(&run->job, &handler, run);
    packages_note_held(run->packages, sandbox_held_packages(run->job.sandbox));
    run->phase = EXECUTING;
    run->began_ms = clock_ms();
    run->evidence.began = run->executor_live = true;
    event_del(run->timer);
    if (run->request.policy->timeout_s > 0)
        timer_set(run->timer, run->request.policy->timeout_s * 1000);
    if (run->executor->start(&run->job, &error) < 0)
        fail_run(run, &error);
}

static void on_uploaded(void *arg, const Error *error) {
    Run *run = arg;
    if (run->phase != UPLOADING)
        return;
    run->evidence.exit.disk_full = error && error->code == ENOSPC;
    if (error)
        fail_run(run, error);
    else
        execute(run);
}

static void tell_of_wait(Run *run) {
    if (run->handler->waits)
        run->handler->waits(run->arg);
}

static bool may_begin(Run *run) {
    if (cache_loan_waits(run->cache) || !packages_are_ready(run->packages) ||
        (run->executor->may_begin && !run->executor->may_begin(&run->job))) {
        tell_of_wait(run);
        return false;
    }
    return !run->handler->may_begin || run->handler->may_begin(run->arg);
}

static void on_ready(void *arg) {
    static const UploadHandler handler = {on_progress, on_uploaded};
    Run *run = arg;
    Job *job = &run->job;
    Error error;
    if (run->phase != WAITING || run->record.entry || !may_begin(run))
        return;
    run->phase = UPLOADING;
    run->result.isolation = *sandbox_isolation(job->sandbox);
    if (!job->fresh)
        sandbox_usage(job->sandbox, &run->usage_before);
    strv_extend(&job->env, sandbox_env(job->sandbox));
    if (run->request.terminal && !env_get(&job->env, "TERM"))
        env_put(&job->env, "TERM=xterm-256color");
    /* The sandbox may have added to what its own policy set. */
    STRV_FOREACH (assignment, &run->request.policy->env)
        if (!strv_contains(&sandbox_policy(job->sandbox)->env, assignment))
            env_put(&job->env, assignment);
    runtime_keep_python_path(&job->env, env_get(sandbox_env(job->sandbox), "PYTHONPATH"));
    if (run->request.language && run->executor->wants_source)
        request_place_code(&run->request, job);
    cache_loan_apply(run->cache, &run->request, &run->runtime);
    Strv *held = sandbox_held_packages(job->sandbox);
    if (packages_copy(run->packages, held, &run->request, &error) < 0) {
        fail_run(run, &error);
        return;
    }
    if (run->request.file_count == 0) {
        execute(run);
        return;
    }
    expect_progress(run, STALL_MS);
    run->upload = upload_start(job->sandbox, run->request.files, run->request.file_count, &handler,
                               run, &error);
    if (!run->upload)
        fail_run(run, &error);
}

static void on_denied(void *arg, const char *kind, const char *target, const char *hint) {
    Run *run = arg;
    Strv *hints = &run->evidence.denial_hints;
    if (result_add_denial(&run->result, kind, target) && hint && hints->count < DENIAL_HINTS_MAX &&
        !strv_contains(hints, hint))
        strv_add(hints, hint);
}

/* Nothing was sent to the pool's sandbox, so the run loses only time. It keeps its audited id. */
static void start_cold_instead(Run *run) {
    Job *job = &run->job;
    Error error;
    stop_work(run);
    sandbox_unwatch(job->sandbox, &run->watcher);
    sandbox_unref(TAKE(job->sandbox));
    run->pooled = false;
    run->executor = &PROGRAM_EXECUTOR;
    SandboxSpec spec = {run->request.policy, &run->runtime, .id = run->result.id};
    if (sandbox_new(run->engine, &spec, &job->sandbox, &error) < 0)
        end_run(run, &error);
    else
        sandbox_watch(job->sandbox, &run->watcher);
}

static void on_install_progress(void *arg, const char *line) {
    Run *run = arg;
    if (run->handler->progress)
        run->handler->progress(run->arg, line);
}

static void on_gone(void *arg, const Error *why) {
    Run *run = arg;
    if (run->pooled && run->phase == WAITING) {
        start_cold_instead(run);
        return;
    }
    run->evidence.refused |= run->phase == WAITING && why && why->code == MOUNT_REFUSED;
    if ((run->phase == EXITED || run->phase == COLLECTING) && why)
        result_add_hint(&run->result, "Files were not collected: %s.", why->message);
    if (!why && !run->evidence.exited && !run->evidence.interruption && run->phase != ENDING)
        run->evidence.interruption = CANCELLED;
    end_run(run, why);
}

static void interrupt(Run *run, Interruption why) {
    run->evidence.interruption = why;
    run_pause_output(run, false);
    run->executor->stop(&run->job);
    timer_set(run->timer, run->executor->grace_ms);
}

static void on_timer(evutil_socket_t fd, short what, void *arg) {
    Run *run = arg;
    if (run->phase == EXECUTING && !run->evidence.interruption)
        interrupt(run, TIMED_OUT);
    else
        sandbox_fail(run->job.sandbox, &(Error){ETIMEDOUT, "the sandbox stopped answering"});
}

static void on_step(evutil_socket_t fd, short what, void *arg) {
    Run *run = arg;
    if (run->record.entry)
        return;
    if (run->check)
        tell_of_wait(run);
    else if (run->phase == ENDING)
        deliver(run);
    else if (run->phase == EXITED)
        collect(run);
    else if (sandbox_state(run->job.sandbox) == SANDBOX_READY)
        on_ready(run);
    else if (sandbox_state(run->job.sandbox) == SANDBOX_GONE)
        end_run(run, &(Error){ESHUTDOWN, "the sandbox has ended"});
    else if (run->phase == WAITING && run->request.packages.count > 0)
        tell_of_wait(run);
}

static int find_runtime(Run *run, const Policy *policy, Error *error) {
    const RunRequest *request = &run->request;
    if (request->language)
        return runtime_for_language(request->language, request->interpreter, policy, &run->runtime,
                                    error);
    return runtime_for_command(request->args.items[0], request->callers_path, policy, &run->runtime,
                               error);
}

static int get_fresh_sandbox(Run *run, Error *error) {
    Job *job = &run->job;
    /* A pool's sandbox was checked with the pool's timeout, not this run's. */
    TRY(level_check_policy(run->request.policy, false, error));
    SandboxSpec spec = {run->request.policy, &run->runtime, .packages = &run->request.packages,
                        .tools = run->request.tools, .pipes = run->request.pipes};
    const Executor *executor = spec.packages->count ? NULL : pools_take(run->engine, job);
    if (!executor)
        return sandbox_new(run->engine, &spec, &job->sandbox, error);
    run->pooled = true;
    run->executor = executor;
    run->executor_live = executor == &WARM_EXECUTOR;
    return 0;
}

static int claim_context(Run *run, Error *error) {
    const RunRequest *request = &run->request;
    bool driven = request->language && run->runtime.language->driver && !request->interpreter;
    if (!driven || request->terminal || request->input_open)
        return request->context ? fail(error, EINVAL, "that run cannot use a context") : 0;
    TRY(CONTEXT_EXECUTOR.claim(&run->job, error));
    run->executor = &CONTEXT_EXECUTOR;
    run->executor_live = true;
    return 0;
}

static void on_installed(void *arg, const Error *why) {
    Run *run = arg;
    if (why)
        end_run(run, why);
    else
        event_soon(run->step);
}

static int order_packages(Run *run, Error *error) {
    static const PackagesHandler handler = {on_install_progress, on_installed};
    SandboxSpec spec = {sandbox_policy(run->job.sandbox), &run->runtime,
                        .packages = &run->request.packages};
    CopyTarget target = {sandbox_held_packages(run->job.sandbox), run->request.who};
    return packages_order(run->engine, &spec, &target, &handler, run, &run->packages, error);
}

static const Policy *governing_policy(const Run *run) {
    return run->job.fresh ? run->request.policy : sandbox_policy(run->job.sandbox);
}

/* Gets a sandbox and an executor. */
static int admit(Run *run, Error *error) {
    run->executor = &PROGRAM_EXECUTOR;
    if (run->job.fresh)
        return get_fresh_sandbox(run, error);
    TRY(order_packages(run, error));
    return claim_context(run, error);
}

/* A failure here is the run's outcome, whatever else has ended it meanwhile. */
static void on_start_recorded(void *arg, const Error *why) {
    Run *run = arg;
    run->audited = !why;
    if (why) {
        run->evidence.refused = false;
        error_set(&run->evidence.failure, why->code,
                  "the code was not run, because it could not be audited: %s", why->message);
        end_run(run, NULL);
    } else if (run->phase != ENDING) {
        run->cache = cache_loan_new(run->engine, &run->job);
    }
    event_soon(run->step);
}

static void record_start(Run *run) {
    Error error;
    run->record = (AuditWaiter){on_start_recorded, run};
    if (run_audit_start(run->engine, &run->request, run->result.id, run->job.sandbox, &error) < 0)
        on_start_recorded(run, &error);
    else if (!audit_wait(run->engine->audit, &run->record))
        on_start_recorded(run, NULL);
}

/* Audits the start. `refusal` is NULL if the run was admitted. The record is written while a fresh
 * sandbox builds itself, before anything is sent to it. */
static void begin(Run *run, const Error *refusal) {
    Engine *engine = run->engine;
    Job *job = &run->job;
    if (job->fresh && !refusal)
        memcpy(run->result.id, sandbox_id(job->sandbox), ID_SIZE);
    else
        engine_new_id(engine, run->result.id);
    job->own_dir = path_join(SANDBOX_RUN, run->result.id);
    if (job->sandbox)
        sandbox_watch(job->sandbox, &run->watcher);
    if (refusal)
        end_run(run, refusal);
    record_start(run);
}

static void check_commands(void *arg) {
    Run *run = arg;
    request_check_commands(&run->job, governing_policy(run), &run->check_error);
}

static void after_check(Run *run) {
    Error *error = &run->check_error;
    int result = error->code ? -error->code : admit(run, error);
    run->evidence.refused = result == -EPERM || result == -EACCES;
    begin(run, result < 0 ? error : NULL);
}

static void on_checked(void *arg, bool cancelled) {
    Run *run = arg;
    run->check = NULL;
    event_del(run->step);
    if (cancelled || (!run->job.fresh && sandbox_state(run->job.sandbox) >= SANDBOX_TEARDOWN)) {
        run->evidence.interruption = CANCELLED;
        begin(run, &(Error){ECANCELED, "the run was cancelled"});
        return;
    }
    after_check(run);
}

Run *run_start(Engine *engine, Sandbox *sandbox, RunRequest *request, const RunHandler *handler,
               void *arg) {
    Run *run = NEW(Run);
    *run = (Run){
        .job = {sandbox ? sandbox_ref(sandbox) : NULL, &run->request, &run->runtime, &run->result,
                .fresh = !sandbox},
        .engine = engine,
        .request = *request,
        .handler = handler,
        .arg = arg,
        .watcher = {on_ready, on_denied, on_gone, run, on_install_progress},
        .timer = timer_new(engine->base, on_timer, run),
        .step = timer_new(engine->base, on_step, run),
    };
    *request = (RunRequest){0};
    result_init(&run->result);

    Error error;
    const Policy *policy = governing_policy(run);
    if (request_validate(&run->request, &error) < 0 || find_runtime(run, policy, &error) < 0) {
        begin(run, &error);
    } else if (commands_are_checked(policy)) {
        /* Whatever their size or language, so that calls to one sandbox keep their order. */
        run->check =
            task_submit(engine->workers, run->request.who ?: "", check_commands, on_checked, run);
        timer_set(run->step, CHECK_PATIENCE_MS);
    } else {
        after_check(run);
    }
    return run;
}

void run_cancel(Run *run) {
    if (run->check) {
        task_cancel(run->check);
        return;
    }
    if (run->phase == EXECUTING && !run->job.fresh) {
        if (!run->evidence.interruption)
            interrupt(run, CANCELLED);
        return;
    }
    if (run->phase <= EXECUTING && !run->evidence.interruption)
        run->evidence.interruption = CANCELLED;
    end_run(run, NULL);
}

void run_wake(Run *run) {
    event_soon(run->step);
}

void job_wake(Job *job) {
    run_wake((Run *)job);
}
