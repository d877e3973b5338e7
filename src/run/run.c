/* The way of a run through its phases, which run/state.h lists. */
#include "run/run.h"

#include "backend/level.h"
#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/path.h"
#include "language/java.h"
#include "policy/commands.h"
#include "run/audit.h"
#include "run/cache.h"
#include "run/cell.h"
#include "run/code.h"
#include "run/collect.h"
#include "run/diagnosis.h"
#include "run/session/saving.h"
#include "run/steps.h"
#include "sandbox/files.h"
#include "sandbox/upload.h"

/* Progress buys time, up to that much ahead, so a trickle cannot hold a run open for ever. */
#define MS_PER_FILE 1000
#define BYTES_PER_MS 16.0
#define DENIAL_HINTS_MAX 3
/* A run whose commands take longer to check is counted as waiting. */
#define CHECK_PATIENCE_MS 50
#define BACKSTOP_NEAR_MS 4000

static void stop_work(Run *run) {
    event_del(run->timer);
    run->engine->packages->free(TAKE(run->packages));
    upload_free(TAKE(run->upload));
    collector_free(TAKE(run->collector));
    run_use_process(run, NULL, false);
    if (run->executor_state)
        run->executor->free(run);
    run->executor_state = NULL;
}

static void leave_session(Run *run) {
    if (!run->session)
        return;
    sandbox_unwatch(TAKE(run->sandbox), &run->watcher);
    if (run->fresh)
        run->session->progress = NULL;
    session_unref(TAKE(run->session));
}

static void measure(Run *run) {
    Usage *usage = &run->evidence.usage;
    sandbox_usage(run->sandbox, usage);
    if (!run->fresh && usage->memory_peak_bytes == run->usage_before.memory_peak_bytes)
        usage->memory_peak_bytes = run->watcher.memory_peak_bytes ?: usage->memory_peak_bytes;
    usage->cpu_ms = MAX(usage->cpu_ms - run->usage_before.cpu_ms, 0);
    usage->memory_kills -= MIN(usage->memory_kills, run->usage_before.memory_kills);
    usage->refused_forks -= MIN(usage->refused_forks, run->usage_before.refused_forks);
}

static void run_free(Run *run) {
    leave_session(run);
    cache_loan_free(run->cache);
    event_free(run->timer);
    event_free(run->step);
    free(run->source);
    free(run->own_dir);
    strv_clear(&run->env);
    buf_clear(&run->evidence.stderr_tail);
    strv_clear(&run->evidence.denial_hints);
    free(run->evidence.unreached_host);
    transcript_clear(&run->transcript);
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
    if (run->audited && run_audit_end(run->engine, &run->result, &run->transcript, &error) < 0)
        on_end_recorded(run, &error);
    else if (!run->audited || !audit_wait(run->engine->audit, &run->record))
        on_end_recorded(run, NULL);
}

static void on_sealed(void *arg, const Buf *answer, const Error *why) {
    Run *run = arg;
    Error error;
    if (why || json_parse(buf_data(answer), buf_size(answer), &run->result.changes, &error) < 0)
        result_add_hint(&run->result,
                        "The project's changes are kept as %s, but could not be listed: %s.",
                        run->result.id, (why ?: &error)->message);
    run->session->sealed = NULL;
    record_end(run);
}

static bool awaits_changes(const Run *run) {
    return run->fresh && run->session && run->session->sealed;
}

static void deliver(Run *run) {
    stop_work(run);
    if (run->sandbox && run->evidence.began)
        run->evidence.unreached_host = sandbox_unreached_host(run->sandbox, run->began_ms);
    if (run->sandbox && run->fresh)
        sandbox_kill(run->sandbox);
    else if (run->source)
        file_send_remove(run->sandbox, run->own_dir);
    if (run->sandbox && run->result.isolation.backend)
        measure(run);
    if (!run->fresh && sandbox_state(run->sandbox) >= SANDBOX_TEARDOWN)
        run->result.state_lost = true;
    diagnose(run);
    if (run->request.save_as && run->evidence.began)
        result_add_hint(&run->result, "No snapshot was taken, since the run did not succeed.");
    if (run->unsaved.code) {
        run->result.status = STATUS_SANDBOX_ERROR;
        run->result.exit_code = EXIT_HUTCH;
        result_add_hint(&run->result, "The run succeeded, but %s.", run->unsaved.message);
    }
    if (run->fresh && run->session && run->session->changes.path)
        run->session->sealed = on_sealed;
    else
        record_end(run);
}

static void on_saved(void *arg, Snapshot *snapshot, const Error *why) {
    Run *run = arg;
    run->saving = NULL;
    run->unsaved = why ? *why : (Error){0};
    event_soon(run->step);
}

static void save_and_deliver(Run *run) {
    const Evidence *evidence = &run->evidence;
    bool saves = run->request.save_as && evidence->exited && evidence->exit.code == 0 &&
                 !evidence->interruption;
    cleanup_free char *name = saves ? TAKE(run->request.save_as) : NULL;
    const Policy *policy = run->request.policy;
    cleanup_json json_t *more =
        name && policy->writable_root
            ? json_pack("{s{sb ss}}", "policy", "writable_root", true, "image", policy->image)
            : NULL;
    if (!name || saving_start(run->session, &(SaveSpec){DEFAULT_OWNER, name, .more = more},
                              on_saved, run, &run->saving, &run->unsaved) < 0)
        deliver(run);
}

static void on_progress(void *arg, unsigned files, size_t bytes) {
    Run *run = arg;
    double left_ms = MAX(run->stalls_at_ms - clock_ms(), 0);
    if (run->phase == UPLOADING || run->phase == COLLECTING)
        run_expect_progress(run,
                            MIN(left_ms + files * MS_PER_FILE + bytes / BYTES_PER_MS, STALL_MS));
}

static int on_collected_file(void *arg, const Entry *entry, const void *data, size_t size,
                             Error *error) {
    Run *run = arg;
    return run->handler->file(run->arg, entry, data, size, error);
}

static void on_collected(void *arg) {
    run_fail(arg, NULL);
}

static void execute(Run *run) {
    static const CollectHandler handler = {on_progress, on_collected_file, on_collected};
    Error error;
    if (run->request.file_return != FILES_IGNORED)
        run->collector = collector_new(run, &handler, run);
    run->engine->packages->note_held(run->packages, &run->session->held_packages);
    run->phase = EXECUTING;
    run->evidence.began = true;
    run_start_clock(run);
    if (run->executor->start(run, &error) < 0)
        run_fail(run, &error);
}

static void on_uploaded(void *arg, const Error *error) {
    Run *run = arg;
    if (run->phase != UPLOADING)
        return;
    run->evidence.exit.disk_full = error && error->code == ENOSPC;
    if (error)
        run_fail(run, error);
    else
        execute(run);
}

static void tell_of_wait(Run *run) {
    if (run->handler->waits && !run->keeps_place)
        run->handler->waits(run->arg);
}

static bool may_begin(Run *run) {
    if (sandbox_is_held(run->sandbox) || cache_loan_waits(run->cache) ||
        !run->engine->packages->are_ready(run->packages) ||
        (run->executor->may_begin && !run->executor->may_begin(run))) {
        tell_of_wait(run);
        return false;
    }
    return !run->handler->may_begin || run->handler->may_begin(run->arg);
}

static void on_ready(void *arg) {
    static const UploadHandler handler = {on_progress, on_uploaded};
    Run *run = arg;
    Error error;
    if (run->phase != WAITING || run->record.entry || !may_begin(run))
        return;
    run->phase = UPLOADING;
    run->result.isolation = *sandbox_isolation(run->sandbox);
    if (!run->fresh)
        sandbox_usage(run->sandbox, &run->usage_before);
    run->watcher.memory_peak_bytes = run->usage_before.memory_bytes;
    strv_extend(&run->env, sandbox_env(run->sandbox));
    if (run->request.terminal.wanted && !env_get(&run->env, "TERM"))
        env_put(&run->env, "TERM=xterm-256color");
    /* The sandbox may have added to what its own policy set. */
    STRV_FOREACH (assignment, &run->request.policy->env)
        if (!strv_contains(&sandbox_policy(run->sandbox)->env, assignment))
            env_put(&run->env, assignment);
    runtime_keep_python_path(&run->env, env_get(sandbox_env(run->sandbox), "PYTHONPATH"));
    if (run->request.language)
        code_place(run);
    cache_loan_apply(run->cache, &run->request, &run->runtime);
    if (run->engine->packages->copy(run->packages, &run->session->held_packages,
                                    &run->request.files, &run->request.file_count, &error) < 0) {
        run_fail(run, &error);
        return;
    }
    if (run->request.file_count == 0) {
        execute(run);
        return;
    }
    run_expect_progress(run, STALL_MS);
    run->upload = upload_start(run->sandbox, run->request.files, run->request.file_count,
                               run->request.policy->user, &handler, run, &error);
    if (!run->upload)
        run_fail(run, &error);
}

static void on_released(void *arg) {
    Run *run = arg;
    if (run->phase == WAITING)
        event_soon(run->step);
}

static void on_denied(void *arg, const char *kind, const char *target, const char *hint) {
    Run *run = arg;
    Strv *hints = &run->evidence.denial_hints;
    if (result_add_denial(&run->result, kind, target))
        transcript_add_denial(&run->transcript, kind, target, hint);
    if (hint && hints->count < DENIAL_HINTS_MAX && !strv_contains(hints, hint))
        strv_add(hints, hint);
}

static void on_install_progress(void *arg, const char *line) {
    Run *run = arg;
    if (run->handler->progress)
        run->handler->progress(run->arg, line);
}

/* `id` is NULL for a new one. */
static int start_cold(Run *run, const char *id, Error *error) {
    const RunRequest *request = &run->request;
    const StepRoot *step = request->step_root;
    SessionSpec spec = {
        .plan = {request->policy, &run->runtime, .tools = run->engine->tools, .step_root = step},
        .id = id,
        .who = request->who,
        .from = request->from,
        .can_be_saved = request->save_as,
        .packages = &request->packages,
        .origin = {.pipes = request->pipes, .disk_folder = step ? step->folder : NULL}};
    run->pooled = false;
    run->executor = &STEPS_EXECUTOR;
    TRY(session_new(run->engine, &spec, &run->session, error));
    run->sandbox = run->session->sandbox;
    run->session->progress = on_install_progress;
    run->session->progress_arg = run;
    session_start(run->session);
    return 0;
}

/* Nothing was sent to the pool's sandbox, so the run loses only time. It keeps its audited id. */
static void start_cold_instead(Run *run) {
    Error error;
    stop_work(run);
    leave_session(run);
    if (start_cold(run, run->result.id, &error) < 0)
        run_end(run, &error);
    else
        sandbox_watch(run->sandbox, &run->watcher);
}

static void on_gone(void *arg, const Error *why) {
    Run *run = arg;
    if (run->pooled && run->phase == WAITING) {
        start_cold_instead(run);
        return;
    }
    run->evidence.refused |= run->phase == WAITING && why && why->kind == ERROR_MOUNT_REFUSED;
    if ((run->phase == EXITED || run->phase == COLLECTING) && why)
        result_add_hint(&run->result, "Files were not collected: %s.", why->message);
    if (!why && !run->evidence.exited && !run->evidence.interruption && run->phase != ENDING)
        run->evidence.interruption = CANCELLED;
    run_end(run, why);
}

static void interrupt(Run *run, Interruption why) {
    run->evidence.interruption = why;
    run_pause_output(run, false);
    run->executor->stop(run);
    timer_set(run->timer, run->executor->grace_ms);
}

/* Not until the first deadline is near, since each message wakes a sandbox that may be idle. */
static void move_backstop(Run *run) {
    double first_in_ms = run->began_ms + run->request.policy->timeout_s * 1000 - clock_ms();
    if (run->process && run->stopwatch.waited_ms > 0 && first_in_ms < BACKSTOP_NEAR_MS)
        process_set_deadline(run->process, run_backstop_ms(run), run->executor->freezes);
}

static void on_timer(evutil_socket_t fd, short what, void *arg) {
    Run *run = arg;
    if (run->phase != EXECUTING || run->evidence.interruption)
        sandbox_fail(run->sandbox, &(Error){ETIMEDOUT, "the sandbox stopped answering"});
    else if (!run_check_clock(run))
        interrupt(run, TIMED_OUT);
    else
        move_backstop(run);
}

static void on_step(evutil_socket_t fd, short what, void *arg) {
    Run *run = arg;
    if (run->record.entry || run->saving || awaits_changes(run))
        return;
    if (run->check) {
        tell_of_wait(run);
        return;
    }
    if (run->phase == ENDING)
        save_and_deliver(run);
    else if (run->phase == EXITED)
        run_collect(run);
    else if (sandbox_state(run->sandbox) == SANDBOX_READY)
        on_ready(run);
    else if (sandbox_state(run->sandbox) == SANDBOX_GONE)
        run_end(run, &(Error){ESHUTDOWN, "the sandbox has ended", ERROR_SANDBOX_GONE});
    else if (run->phase == WAITING && run->request.packages.count > 0)
        tell_of_wait(run);
}

static int find_runtime(Run *run, const Policy *policy, Error *error) {
    const RunRequest *request = &run->request;
    if (request->language)
        return runtime_for_language(request->language, request->interpreter, policy, &run->runtime,
                                    error);
    return runtime_for_command(request->args.items[0], run->engine->callers_path, policy,
                               &run->runtime, error);
}

static int get_fresh_sandbox(Run *run, Error *error) {
    SandboxSupplier *pools = run->engine->pools;
    /* A pool's sandbox was checked with the pool's timeout, not this run's. */
    TRY(level_check_policy(run->request.policy, false, error));
    if (run->request.save_as)
        TRY(level_check_snapshots(run->request.policy, error));
    bool is_usual =
        !run->request.from && !run->request.save_as && run->request.part != RECIPE_COMPILE;
    run->pooled = pools && is_usual && pools->take(pools, run);
    if (!run->pooled)
        return start_cold(run, NULL, error);
    run->sandbox = run->session->sandbox;
    return 0;
}

static int claim_context(Run *run, Error *error) {
    const RunRequest *request = &run->request;
    bool driven = request->language && run->runtime.language->driver && !request->interpreter;
    if (driven && !request->context && language_is_java(run->runtime.language))
        driven = !java_is_program(&request->code);
    if (!driven || request->terminal.wanted || request->input_open ||
        request->part == RECIPE_COMPILE)
        return request->context ? fail(error, EINVAL, "that run cannot use a context") : 0;
    return cell_enqueue(run, error);
}

static void on_installed(void *arg, const Error *why) {
    Run *run = arg;
    if (why)
        run_end(run, why);
    else
        event_soon(run->step);
}

static int order_packages(Run *run, Error *error) {
    static const PackagesHandler handler = {on_install_progress, on_installed};
    PackageOrder order = {sandbox_policy(run->sandbox), &run->runtime, &run->request.packages,
                          &run->session->held_packages, run->request.who};
    return run->engine->packages->order(run->engine, &order, &handler, run, &run->packages, error);
}

static const Policy *governing_policy(const Run *run) {
    return run->fresh ? run->request.policy : sandbox_policy(run->sandbox);
}

/* Gets a sandbox and an executor. */
static int admit(Run *run, Error *error) {
    run->executor = &STEPS_EXECUTOR;
    if (run->fresh)
        return get_fresh_sandbox(run, error);
    TRY(sandbox_check_running(run->sandbox, error));
    TRY(order_packages(run, error));
    TRY(claim_context(run, error));
    /* This run might see it, or change what it has read. */
    contexts_drop_unused(run->session->contexts);
    return 0;
}

/* A failure here is the run's outcome, whatever else has ended it meanwhile. */
static void on_start_recorded(void *arg, const Error *why) {
    Run *run = arg;
    Error error;
    run->audited = !why;
    if (why) {
        run->evidence.refused = false;
        error_set(&run->evidence.failure, why->code,
                  "the code was not run, because it could not be audited: %s", why->message);
        run_end(run, NULL);
    } else if (run->phase != ENDING && run->fresh && session_publish(run->session, &error) < 0) {
        run_end(run, &error);
    } else if (run->phase != ENDING) {
        run->cache = cache_loan_new(run->engine, run);
    }
    event_soon(run->step);
}

static void record_start(Run *run) {
    Error error;
    run->record = (AuditWaiter){on_start_recorded, run};
    if (run_audit_start(run->engine, &run->request, run->result.id, run->sandbox, &error) < 0)
        on_start_recorded(run, &error);
    else if (!audit_wait(run->engine->audit, &run->record))
        on_start_recorded(run, NULL);
}

/* Audits the start. `refusal` is NULL if the run was admitted. The record is written while a fresh
 * sandbox builds itself, before anything is sent to it. */
static void begin(Run *run, const Error *refusal) {
    Engine *engine = run->engine;
    if (run->fresh && !refusal)
        memcpy(run->result.id, sandbox_id(run->sandbox), ID_SIZE);
    else
        engine_new_id(engine, run->result.id);
    run->own_dir = path_join(SANDBOX_RUN, run->result.id);
    if (run->sandbox)
        sandbox_watch(run->sandbox, &run->watcher);
    if (refusal)
        run_end(run, refusal);
    record_start(run);
}

static void check_commands(void *arg) {
    Run *run = arg;
    code_check_commands(run, governing_policy(run), &run->check_error);
}

static void after_check(Run *run) {
    Error *error = &run->check_error;
    int result = error->code ? -error->code : admit(run, error);
    run->evidence.refused =
        result < 0 && (error->kind == ERROR_DENIED || error->kind == ERROR_MOUNT_REFUSED);
    begin(run, result < 0 ? error : NULL);
}

static void on_checked(void *arg, bool cancelled) {
    Run *run = arg;
    run->check = NULL;
    event_del(run->step);
    if (cancelled || (!run->fresh && sandbox_state(run->sandbox) >= SANDBOX_TEARDOWN)) {
        run->evidence.interruption = CANCELLED;
        begin(run, &(Error){ECANCELED, "the run was cancelled"});
        return;
    }
    after_check(run);
}

Run *run_start(Engine *engine, Session *session, RunRequest *request, const RunHandler *handler,
               void *arg) {
    Run *run = NEW(Run);
    *run = (Run){
        .session = session ? session_ref(session) : NULL,
        .sandbox = session ? session->sandbox : NULL,
        .fresh = !session,
        .engine = engine,
        .request = *request,
        .handler = handler,
        .arg = arg,
        .watcher = {on_ready, on_denied, on_gone, run, on_released},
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
    if (run->saving)
        saving_cancel(run->saving);
    if (run->check) {
        task_cancel(run->check);
        return;
    }
    if (run->phase == EXECUTING && !run->fresh) {
        if (!run->evidence.interruption)
            interrupt(run, CANCELLED);
        return;
    }
    if (run->phase <= EXECUTING && !run->evidence.interruption)
        run->evidence.interruption = CANCELLED;
    run_end(run, NULL);
}

Result *run_result(Run *run) {
    return &run->result;
}

Sandbox *run_sandbox(const Run *run) {
    return run->sandbox;
}
