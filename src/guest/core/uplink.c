#include "guest/core/uplink.h"

#include "base/io.h"
#include "guest/core/loop.h"

static Mux *mux;
static Watch input, output;
static Error ending;

Mux *uplink_mux(void) {
    return mux;
}

static void flush(void) {
    mux_flush(mux, output.fd, &ending);
    output.events = mux_has_output(mux) ? POLLOUT : 0;
}

static void on_input(void *arg, short events) {
    mux_receive(mux, input.fd, &ending);
}

static void on_output(void *arg, short events) {
    flush();
}

int uplink_run(const MuxHandler *handler, Error *error) {
    if (set_nonblocking(STDIN_FILENO) < 0 || set_nonblocking(STDOUT_FILENO) < 0)
        return fail_errno(error, "there is no channel");
    mux = mux_new(MUX_GUEST, handler, NULL);
    watch_start(&input, STDIN_FILENO, POLLIN, on_input, NULL);
    watch_start(&output, STDOUT_FILENO, 0, on_output, NULL);
    while (!ending.code) {
        TRY(loop_turn(error));
        flush();
    }
    *error = ending;
    return ending.code == EPIPE ? 0 : -ending.code;
}
