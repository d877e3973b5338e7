#include "guest/serve.h"

#include <signal.h>

#include "base/io.h"
#include "guest/core/loop.h"
#include "guest/files/files.h"
#include "guest/process.h"
#include "guest/setup.h"

/* What the engine may ask for. */
static StreamService *const SERVICES[] = {
    [STREAM_SETUP] = setup_serve,   [STREAM_PROCESS] = process_serve,
    [STREAM_READ] = read_serve,     [STREAM_WRITE] = write_serve,
    [STREAM_LIST] = list_serve,     [STREAM_STAT] = stat_serve,
    [STREAM_MKDIR] = mkdir_serve,   [STREAM_MOVE] = move_serve,
    [STREAM_REMOVE] = remove_serve, [STREAM_CHANGES] = changes_serve,
    [STREAM_LINK] = link_serve,
};

static Mux *mux;
static Watch input, output;
static Error ending;

static bool on_open(void *arg, Stream *stream, unsigned kind, Reader *request) {
    /* Nothing is done before confinement has been applied, and it is tried only once. */
    if (kind >= COUNT(SERVICES) || !SERVICES[kind] || (kind == STREAM_SETUP) == setup_tried())
        return false;
    Error error;
    if (kind != STREAM_SETUP && !setup_applied())
        stream_close(stream, &(Error){EPERM, "the sandbox could not be confined"});
    else if (SERVICES[kind](stream, request, &error) < 0)
        stream_close(stream, &error);
    return true;
}

static void on_input(void *arg, short events) {
    mux_receive(mux, input.fd, &ending);
}

Mux *serve_channel(void) {
    return mux;
}

void serve_flush(void) {
    mux_flush(mux, output.fd, &ending);
    output.events = mux_has_output(mux) ? POLLOUT : 0;
}

static void on_output(void *arg, short events) {
    serve_flush();
}

int serve(Error *error) {
    static const MuxHandler handler = {.open = on_open};
    /* kill(-1) must reach this sandbox and nothing else. */
    if (getpid() != 1)
        return fail(error, EINVAL, "it must be PID 1 of its own namespace");
    if (set_nonblocking(STDIN_FILENO) < 0 || set_nonblocking(STDOUT_FILENO) < 0)
        return fail_errno(error, "there is no channel");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    TRY(process_start_reaping(error));

    mux = mux_new(MUX_GUEST, &handler, NULL);
    watch_start(&input, STDIN_FILENO, POLLIN, on_input, NULL);
    watch_start(&output, STDOUT_FILENO, 0, on_output, NULL);
    while (!ending.code) {
        TRY(loop_turn(error));
        serve_flush();
    }
    *error = ending;
    return ending.code == EPIPE ? 0 : -ending.code;
}
