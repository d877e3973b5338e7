/* The interpreter is started with the very command of a cold run. Its driver says with one byte
 * that it is ready, is sent the run's arguments and variables, closes descriptor 3 and steps aside.
 * From then on the stream is that of any program. */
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
    Sandbox *sandbox;
    SandboxWatcher watcher;
    Template *template;       /* held until its fork is ready */
    Buf command, preparation; /* both empty with no interpreter, and once sent */
    double idle_ms;
    struct event *timer;
    const WarmHandler *handler; /* NULL once handed over */
    void *arg;

    Stream *stream;
    bool ready, running, exited;
    Buf last_words;
    Exit exit;
    Job *job;
};

void warm_free(Warm *warm) {
    if (!warm)
        return;
    stream_close(warm->stream, &(Error){ECANCELED, "the run has ended"});
    if (warm->sandbox)
        sandbox_unwatch(warm->sandbox, &warm->watcher);
    sandbox_unref(warm->sandbox);
    template_release(warm->template);
    event_free(warm->timer);
    buf_clear(&warm->command);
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
    if (warm->job) {
        event_del(warm->timer);
        job_wake(warm->job);
    } else {
        timer_set(warm->timer, warm->idle_ms);
        warm->handler->ready(warm->arg, warm);
    }
}

static void on_data(void *arg, unsigned lane, const void *data, size_t size) {
    Warm *warm = arg;
    if (warm->running && (lane == LANE_STDOUT || lane == LANE_STDERR)) {
        job_output(warm->job, lane, data, size);
    } else if (!warm->ready && lane == LANE_CONTROL) {
        become_ready(warm);
    } else if (!warm->ready && lane == LANE_STDERR) {
        Buf *words = &warm->last_words;
        buf_add(words, data, size);
        buf_drain(words, buf_size(words) - MIN(buf_size(words), LAST_WORDS_MAX));
    }
}

static bool on_note(void *arg, unsigned kind, Reader *payload) {
    Warm *warm = arg;
    if (kind != NOTE_EXITED)
        return kind == NOTE_STARTED;
    get_exit(payload, &warm->exit);
    warm->exited = reader_done(payload);
    return warm->exited;
}

static void on_writable(void *arg) {
    Warm *warm = arg;
    if (warm->running)
        job_stream_writable(warm->job);
}

static void on_closed(void *arg, const Error *why) {
    Warm *warm = arg;
    Error error;
    cleanup_free char *words = text_escape(buf_data(&warm->last_words));
    error_set(&error, EPIPE, "the interpreter ended too early: %s", words);
    why = why->code ? why : &error;
    warm->stream = NULL;
    if (!warm->running) {
        sandbox_fail(warm->sandbox, why);
        return;
    }
    job_use_stream(warm->job, NULL, false);
    job_finished(warm->job, warm->exited ? &warm->exit : NULL, why);
}

static void on_sandbox_ready(void *arg) {
    static const StreamHandler handler = {on_data, NULL, on_note, on_writable, on_closed};
    Warm *warm = arg;
    Error error;
    if (buf_size(&warm->command) == 0) {
        become_ready(warm);
        return;
    }
    if (warm->template)
        timer_set(warm->timer, FORK_TIMEOUT_MS);
    warm->stream =
        sandbox_open(warm->sandbox, STREAM_PROCESS, &warm->command, &handler, warm, &error);
    buf_clear(&warm->command);
    if (warm->stream)
        driver_send(warm->stream, &warm->preparation);
    else
        sandbox_fail(warm->sandbox, &error);
}

static void on_sandbox_gone(void *arg, const Error *why) {
    Warm *warm = arg;
    if (warm->handler)
        warm->handler->useless(warm->arg, warm, why ?: &(Error){ESHUTDOWN, "it was ended"});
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
    SandboxSpec sandbox = {spec->policy, spec->runtime, .pooled = true, .template = spec->template};
    TRY(sandbox_new(spec->engine, &sandbox, &warm->sandbox, error));
    sandbox_watch(warm->sandbox, &warm->watcher);
    if (spec->interpreter) {
        cleanup(command_clear) Command command = {0};
        TRY(warm_command(spec, sandbox_env(warm->sandbox), &command, error));
        put_command(&warm->command, &command);
        warm_put_preparation(spec, sandbox_env(warm->sandbox), &warm->preparation);
        timer_set(warm->timer, START_TIMEOUT_MS);
    }
    *out = TAKE(warm);
    return 0;
}

const Executor *warm_hand_over(Warm *warm, Job *job) {
    job->sandbox = sandbox_ref(warm->sandbox);
    if (!warm->stream && buf_size(&warm->command) == 0) {
        warm_free(warm);
        return &PROGRAM_EXECUTOR;
    }
    if (warm->ready)
        event_del(warm->timer);
    warm->handler = NULL;
    warm->job = job;
    job->state = warm;
    return &WARM_EXECUTOR;
}

static bool warm_may_begin(const Job *job) {
    return warm_is_ready(job->state);
}

static int warm_start(Job *job, Error *error) {
    Warm *warm = job->state;
    if (!warm->stream)
        return fail(error, EPIPE, "the pooled interpreter ended before the code could start");
    Buf request = {0};
    driver_set_deadline(warm->stream, job_backstop_ms(job), false);
    driver_put_job(&request, job);
    driver_send(warm->stream, &request);
    warm->running = true;
    job_use_stream(job, warm->stream, true);
    return 0;
}

static void warm_stop(Job *job) {
    Warm *warm = job->state;
    if (warm->stream)
        driver_signal(warm->stream, SIGKILL, true);
}

static void warm_release(Job *job) {
    warm_free(job->state);
}

const Executor WARM_EXECUTOR = {
    .wants_source = true,
    .grace_ms = 3000,
    .may_begin = warm_may_begin,
    .start = warm_start,
    .stop = warm_stop,
    .free = warm_release,
};
