#include "builder/sandboxed.h"

#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/text.h"
#include "packages/packages.h"
#include "run/run.h"

#define LINE_BYTES_MAX 4096

static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};

typedef struct Waiting {
    Run *run;     /* NULL once it is done */
    Buf lines[2]; /* the unfinished one of each stream */
    Result *result;
    bool cancelled;
} Waiting;

/* Escaped and indented, so that a step can neither steer the terminal nor pass for hutch. */
static void show_line(Buf *line) {
    cleanup_free char *text = buf_take(line), *safe = text_escape(text);
    if (safe[0])
        fprintf(stderr, "  %s\n", safe);
}

static void on_output(void *arg, unsigned lane, const void *data, size_t size) {
    Buf *line = &((Waiting *)arg)->lines[lane == LANE_STDERR];
    for (const char *at = data, *end = at + size; at < end; at++) {
        bool ends = *at == '\n' || *at == '\r';
        if (!ends)
            buf_add(line, *at == '\t' || !*at ? " " : at, 1);
        if (ends || buf_size(line) == LINE_BYTES_MAX)
            show_line(line);
    }
}

static void on_done(void *arg, const Result *result) {
    Waiting *waiting = arg;
    for (size_t i = 0; i < COUNT(waiting->lines); i++)
        show_line(&waiting->lines[i]);
    waiting->result = result_take(run_result(TAKE(waiting->run)));
}

static void on_signal(evutil_socket_t number, short what, void *arg) {
    Waiting *waiting = arg;
    waiting->cancelled = true;
    if (waiting->run)
        run_cancel(waiting->run);
}

static int open_engine(Build *build, Error *error) {
    struct event_base *base = event_base_new();
    if (!base)
        return fail(error, ENOMEM, "cannot make an event loop");
    signal(SIGPIPE, SIG_IGN);
    int result = engine_new(base, build->request->audit, &PACKAGE_SUPPLIER, &build->engine, error);
    if (result < 0)
        event_base_free(base);
    return result;
}

void sandboxed_close(Build *build) {
    struct event_base *base = build->engine ? build->engine->base : NULL;
    engine_free(TAKE(build->engine));
    if (base)
        event_base_free(base);
}

static void wait_for_end(Engine *engine, Waiting *waiting) {
    struct event *signals[COUNT(SIGNALS)];
    for (size_t i = 0; i < COUNT(SIGNALS); i++) {
        signals[i] =
            xevent_new(engine->base, SIGNALS[i], EV_SIGNAL | EV_PERSIST, on_signal, waiting);
        event_add(signals[i], NULL);
    }
    while (waiting->run || engine->supervisor.sandbox_count > 0 ||
           !disks_are_idle(engine->supervisor.disks))
        event_base_loop(engine->base, EVLOOP_ONCE);
    for (size_t i = 0; i < COUNT(SIGNALS); i++)
        event_free(signals[i]);
}

static int judge(Build *build, const Waiting *waiting, Error *error) {
    const Result *result = waiting->result;
    uint64_t dropped = result->out.dropped + result->err.dropped;
    if (dropped > 0)
        fprintf(stderr, "hutch: %llu bytes of output were dropped\n", (unsigned long long)dropped);
    if (result->status == STATUS_SUCCESS && !waiting->cancelled) {
        cleanup_free char *hint = text_escape(result->hint ?: "");
        if (json_array_size(result->denials) > 0 && hint[0])
            fprintf(stderr, "hutch: %s\n", hint);
        return 0;
    }
    build->result->exit_code = waiting->cancelled ? EXIT_CANCELLED : (result->exit_code ?: 1);
    if (waiting->cancelled)
        return fail(error, ECANCELED, "the build was cancelled");
    return fail(error, ECHILD, "RUN ended with exit code %d (%s)%s%s", result->exit_code,
                status_name(result->status), result->hint ? ". " : "", result->hint ?: "");
}

int sandboxed_run(Build *build, RunRequest *request, const StepRoot *root, const Layout *tools,
                  Error *error) {
    static const RunHandler handler = {.output = on_output, .done = on_done};
    if (!build->engine)
        TRY(open_engine(build, error));
    Engine *engine = build->engine;
    Waiting waiting = {0};
    request->discard_output = true;
    request->uncapped = !request->policy->output_bytes_set;
    engine->tools = tools;
    request->step_root = root;
    waiting.run = run_start(engine, NULL, request, &handler, &waiting);
    wait_for_end(engine, &waiting);
    engine->tools = NULL;
    int outcome = judge(build, &waiting, error);
    result_free(waiting.result);
    return outcome;
}
