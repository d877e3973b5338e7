/* The interpreter's driver says with one byte that it is ready, is sent the run's arguments and
 * variables, closes descriptor 3 and steps aside. From then on it is a process like any other. */
#include "pool/warm.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "pool/interpreter.h"
#include "pool/saved_python.h"
#include "run/cell.h"
#include "run/driver.h"

#define START_TIMEOUT_MS 120000
/* From when its sandbox is ready. A fork has no imports to do, and takes about a millisecond. */
#define FORK_TIMEOUT_MS 3000

struct Warm {
    Session *session;
    Sandbox *sandbox; /* the session's */
    SandboxWatcher watcher;
    Template *template;     /* held until its fork is ready */
    SavedPython *saved;     /* likewise; or NULL */
    const Runtime *runtime; /* of one that is long-lived */
    Command command;
    Buf preparation; /* it and the command are empty with no interpreter */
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
    saved_python_free(warm->saved);
    event_free(warm->timer);
    command_clear(&warm->command);
    buf_clear(&warm->preparation);
    buf_clear(&warm->last_words);
    free(warm);
}
DEFINE_CLEANUP(Warm, warm_free)

bool warm_is_ready(const Warm *warm) {
    return warm->ready && sandbox_state(warm->sandbox) < SANDBOX_TEARDOWN;
}

static void become_ready(Warm *warm) {
    warm->ready = true;
    template_release(TAKE(warm->template));
    saved_python_free(TAKE(warm->saved));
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
        interpreter_note_words(&warm->last_words, data, size);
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
    interpreter_explain_end(&warm->last_words, exit, &error);
    buf_clear(&warm->last_words);
    if (warm->saved && exit) {
        saved_python_refuse(warm->saved, error.message);
        return;
    }
    error_prefix(&error, "the interpreter ended too early");
    sandbox_fail(warm->sandbox, why ?: &error);
}

static void start_interpreter(Warm *warm) {
    static const ProcessHandler handler = {NULL, on_output, on_writable, on_ended};
    Error error;
    if (process_start(warm->sandbox, &warm->command, &handler, warm, &warm->interpreter, &error) <
        0)
        sandbox_fail(warm->sandbox, &error);
    else if (!warm->saved)
        driver_send(warm->interpreter, &warm->preparation);
}

void warm_excuse(Run *run, const char *reason) {
    result_add_hint(&run->result, "The run started cold, not from a saved Python: %s.", reason);
}

static void on_python_found(void *arg, const char *inside, const Error *why) {
    Warm *warm = arg;
    if (why && warm->run && why->code != EINPROGRESS)
        warm_excuse(warm->run, why->message);
    if (why) {
        sandbox_fail(warm->sandbox, why);
        return;
    }
    strv_clear(&warm->command.argv);
    strv_add(&warm->command.argv, MEMORY_RESTORER);
    strv_add(&warm->command.argv, inside);
    start_interpreter(warm);
}

static void on_sandbox_ready(void *arg) {
    Warm *warm = arg;
    if (warm->command.argv.count == 0) {
        become_ready(warm);
        return;
    }
    timer_set(warm->timer, warm->template ? FORK_TIMEOUT_MS : START_TIMEOUT_MS);
    if (warm->saved)
        saved_python_find(warm->saved, on_python_found, warm);
    else
        start_interpreter(warm);
}

/* One that is long-lived goes no further, so that whoever takes it hears of its start. */
static void on_confined(void *arg) {
    Warm *warm = arg;
    Error error;
    sandbox_stand_by(warm->sandbox);
    if (warm->runtime && cell_start_ahead(warm->session, warm->runtime, &error) < 0)
        sandbox_fail(warm->sandbox, &error);
    else
        become_ready(warm);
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

static int prepare_interpreter(Warm *warm, const WarmSpec *spec, Error *error) {
    const Strv *env = sandbox_env(warm->sandbox);
    /* A fork has done its imports, but has the template's variables. */
    if (spec->template)
        driver_put_all(&warm->preparation, 'e', env);
    else
        driver_put_all(&warm->preparation, 'p', spec->preload);
    TRY(interpreter_command(spec->runtime, spec->policy, spec->runtime->language->source_name, env,
                            &warm->command, error));
    warm->command.flags |= spec->template ? COMMAND_ADOPT : 0;
    return 0;
}

int warm_new(const WarmSpec *spec, const WarmHandler *handler, void *arg, Warm **out,
             Error *error) {
    cleanup(warm_free_p) Warm *warm = NEW(Warm);
    *warm = (Warm){.idle_ms = spec->idle_ms, .handler = handler, .arg = arg};
    warm->watcher =
        (SandboxWatcher){.ready = on_sandbox_ready, .gone = on_sandbox_gone, .arg = warm};
    warm->template = template_hold(spec->template);
    warm->timer = timer_new(spec->engine->base, on_timer, warm);
    SessionSpec session = {.plan = {spec->policy, spec->runtime, .pooled = handler},
                           .packages = spec->packages,
                           .origin.template = spec->template};
    if (spec->long_lived) {
        warm->runtime = spec->interpreter ? spec->runtime : NULL;
        session.plan =
            (PlanSpec){spec->policy, .long_lived = true, .network_changes = spec->network_changes};
        session.origin = (SandboxOrigin){.fill = on_confined, .fill_arg = warm};
    }
    if (spec->is_saved) {
        const PythonSpec python = {spec->engine,  spec->who ?: "hutch:pool",
                                   spec->policy,  spec->runtime,
                                   spec->preload, spec->packages,
                                   spec->env};
        TRY(saved_python_open(&python, &warm->saved, error));
        session.saved_python = saved_python_folder(warm->saved);
    }
    TRY(session_new(spec->engine, &session, &warm->session, error));
    warm->sandbox = warm->session->sandbox;
    session_start(warm->session);
    sandbox_watch(warm->sandbox, &warm->watcher);
    if (spec->interpreter && !spec->long_lived)
        TRY(prepare_interpreter(warm, spec, error));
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
    driver_put(&request, 's', run->source);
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
    run->keeps_place = warm->saved;
    run->executor = &WARM_EXECUTOR;
    run->executor_state = warm;
}

Session *warm_take_session(Warm *warm) {
    Session *session = session_ref(warm->session);
    contexts_limit_unused(session->contexts);
    warm_free(warm);
    return session;
}
