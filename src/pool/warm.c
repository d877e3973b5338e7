/* The interpreter is started with the very command of a cold run. Its driver says with one byte
 * that it is ready, is sent the run's arguments and variables, closes descriptor 3 and steps aside.
 * From then on it is a process like any other. */
#include "pool/warm.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/path.h"
#include "base/text.h"
#include "run/driver.h"

#define START_TIMEOUT_MS 120000
/* From when its sandbox is ready. A fork has no imports to do, and takes about a millisecond. */
#define FORK_TIMEOUT_MS 3000
#define LAST_WORDS_MAX 400

struct Warm {
    Session *session;
    Sandbox *sandbox; /* the session's */
    SandboxWatcher watcher;
    Template *template; /* held until its fork is ready */
    Command command;
    Buf preparation; /* it and the command are empty with no interpreter, and once sent */
    double idle_ms;
    struct event *timer;
    const WarmHandler *handler; /* NULL once handed over */
    void *arg;

    Process *interpreter;
    bool ready, running;
    Buf last_words;
    Run *run;
};

void warm_free(Warm *warm) {
    if (!warm)
        return;
    process_free(warm->interpreter);
    if (warm->sandbox)
        sandbox_unwatch(warm->sandbox, &warm->watcher);
    session_unref(warm->session);
    template_release(warm->template);
    event_free(warm->timer);
    command_clear(&warm->command);
    buf_clear(&warm->preparation);
    buf_clear(&warm->last_words);
    free(warm);
}
DEFINE_CLEANUP(Warm, warm_free)

bool warm_is_ready(const Warm *warm) {
    return warm->ready && sandbox_state(warm->sandbox) == SANDBOX_READY;
}

static void become_ready(Warm *warm) {
    warm->ready = true;
    template_release(TAKE(warm->template));
    buf_clear(&warm->last_words);
    if (warm->run) {
        event_del(warm->timer);
        run_wake(warm->run);
    } else {
        timer_set(warm->timer, warm->idle_ms);
        warm->handler->ready(warm->arg, warm);
    }
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    Warm *warm = arg;
    if (warm->running && lane != LANE_CONTROL) {
        run_output(warm->run, lane, data, size);
    } else if (!warm->ready && lane == LANE_CONTROL) {
        become_ready(warm);
    } else if (!warm->ready && lane == LANE_STDERR) {
        Buf *words = &warm->last_words;
        buf_add(words, data, size);
        buf_drain(words, buf_size(words) - MIN(buf_size(words), LAST_WORDS_MAX));
    }
}

static void on_writable(void *arg) {
    Warm *warm = arg;
    if (warm->running)
        run_process_writable(warm->run);
}

static void on_ended(void *arg, const Exit *exit, const Error *why) {
    Warm *warm = arg;
    warm->interpreter = NULL;
    if (warm->running) {
        run_use_process(warm->run, NULL, false);
        run_finished(warm->run, exit, why);
        return;
    }
    Error error;
    cleanup_free char *words = text_escape(buf_data(&warm->last_words));
    error_set(&error, EPIPE, "the interpreter ended too early: %s", words);
    sandbox_fail(warm->sandbox, why ?: &error);
}

static void on_sandbox_ready(void *arg) {
    static const ProcessHandler handler = {NULL, on_output, on_writable, on_ended};
    Warm *warm = arg;
    Error error;
    if (warm->command.argv.count == 0) {
        become_ready(warm);
        return;
    }
    if (warm->template)
        timer_set(warm->timer, FORK_TIMEOUT_MS);
    if (process_start(warm->sandbox, &warm->command, &handler, warm, &warm->interpreter, &error) <
        0)
        sandbox_fail(warm->sandbox, &error);
    else
        driver_send(warm->interpreter, &warm->preparation);
    command_clear(&warm->command);
    warm->command = (Command){0};
}

static void on_sandbox_gone(void *arg, const Error *why) {
    Warm *warm = arg;
    if (warm->handler)
        warm->handler->useless(warm->arg, warm,
                               why ?: &(Error){ESHUTDOWN, "it was ended", ERROR_SANDBOX_GONE});
}

static void on_timer(evutil_socket_t fd, short what, void *arg) {
    Warm *warm = arg;
    if (warm->ready) {
        warm->handler->useless(warm->arg, warm, NULL);
        return;
    }
    /* Or every run would wait as long for it. */
    if (warm->template && sandbox_state(warm->sandbox) == SANDBOX_READY)
        template_kill(warm->template);
    sandbox_fail(warm->sandbox, &(Error){ETIMEDOUT, "the interpreter took too long to start"});
}

int warm_command(const WarmSpec *spec, const Strv *env, Command *out, Error *error) {
    cleanup(recipe_clear) Recipe recipe = {0};
    cleanup_free char *source = path_join(SANDBOX_WORKSPACE, spec->runtime->language->source_name);
    TRY(runtime_recipe(spec->runtime, spec->policy, source, &(Buf){0}, SANDBOX_RUN, NULL, &recipe,
                       error));
    strv_extend(&out->argv, &recipe.steps[0]);
    strv_extend(&out->env, env);
    env_put(&out->env, "HUTCH_POOLED=1");
    out->cwd = xstrdup(spec->policy->cwd);
    out->flags = COMMAND_CONTROL | COMMAND_LAST | (spec->template ? COMMAND_ADOPT : 0);
    return 0;
}

void warm_put_preparation(const WarmSpec *spec, const Strv *env, Buf *request) {
    /* A fork has done its imports, but has the template's variables. */
    if (spec->template)
        driver_put_all(request, 'e', env);
    else
        driver_put_all(request, 'p', spec->preload);
}

int warm_new(const WarmSpec *spec, const WarmHandler *handler, void *arg, Warm **out,
             Error *error) {
    cleanup(warm_free_p) Warm *warm = NEW(Warm);
    *warm = (Warm){.idle_ms = spec->idle_ms, .handler = handler, .arg = arg};
    warm->watcher =
        (SandboxWatcher){.ready = on_sandbox_ready, .gone = on_sandbox_gone, .arg = warm};
    warm->template = template_hold(spec->template);
    warm->timer = timer_new(spec->engine->base, on_timer, warm);
    SessionSpec session = {.plan = {spec->policy, spec->runtime, .pooled = true},
                           .origin.template = spec->template};
    TRY(session_new(spec->engine, &session, &warm->session, error));
    warm->sandbox = warm->session->sandbox;
    session_start(warm->session);
    sandbox_watch(warm->sandbox, &warm->watcher);
    if (spec->interpreter) {
        TRY(warm_command(spec, sandbox_env(warm->sandbox), &warm->command, error));
        warm_put_preparation(spec, sandbox_env(warm->sandbox), &warm->preparation);
        timer_set(warm->timer, START_TIMEOUT_MS);
    }
    *out = TAKE(warm);
    return 0;
}

static bool warm_may_begin(const Run *run) {
    return warm_is_ready(run->executor_state);
}

static int warm_start(Run *run, Error *error) {
    Warm *warm = run->executor_state;
    if (!warm->interpreter)
        return fail(error, EPIPE, "the pooled interpreter ended before the code could start");
    Buf request = {0};
    process_set_deadline(warm->interpreter, run_backstop_ms(run), false);
    driver_put_run(&request, run);
    driver_send(warm->interpreter, &request);
    warm->running = true;
    run_use_process(run, warm->interpreter, true);
    return 0;
}

static void warm_stop(Run *run) {
    Warm *warm = run->executor_state;
    if (warm->interpreter)
        process_signal(warm->interpreter, SIGKILL, true);
}

static void warm_release(Run *run) {
    warm_free(run->executor_state);
}

static const Executor WARM_EXECUTOR = {
    .grace_ms = 3000,
    .may_begin = warm_may_begin,
    .start = warm_start,
    .stop = warm_stop,
    .free = warm_release,
};

void warm_hand_over(Warm *warm, Run *run) {
    run->session = session_ref(warm->session);
    if (!warm->interpreter && warm->command.argv.count == 0) {
        warm_free(warm);
        return;
    }
    if (warm->ready)
        event_del(warm->timer);
    warm->handler = NULL;
    warm->run = run;
    run->executor = &WARM_EXECUTOR;
    run->executor_state = warm;
}
