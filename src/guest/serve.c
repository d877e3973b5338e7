#include "guest/serve.h"

#include <signal.h>

#include "base/io.h"
#include "guest/adopt.h"
#include "guest/affinity.h"
#include "guest/core/freeze.h"
#include "guest/exec.h"
#include "guest/files/files.h"
#include "guest/net/relay.h"
#include "guest/process.h"
#include "guest/setup.h"

/* What the engine may ask for. */
static StreamService *const SERVICES[] = {
    [STREAM_SETUP] = setup_serve,   [STREAM_PROCESS] = process_serve,
    [STREAM_READ] = read_serve,     [STREAM_WRITE] = write_serve,
    [STREAM_LIST] = list_serve,     [STREAM_STAT] = stat_serve,
    [STREAM_MKDIR] = mkdir_serve,   [STREAM_MOVE] = move_serve,
    [STREAM_REMOVE] = remove_serve, [STREAM_CHANGES] = changes_serve,
    [STREAM_LINK] = link_serve,     [STREAM_DIAL] = dial_serve,
    [STREAM_FREEZE] = freeze_serve, [STREAM_SAVE] = save_serve,
    [STREAM_LOAD] = load_serve,
};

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

int serve(const Handover *handover, Error *error) {
    static const MuxHandler handler = {.open = on_open};
    /* kill(-1) must reach this sandbox and nothing else. */
    if (getpid() != 1)
        return fail(error, EINVAL, "it must be PID 1 of its own namespace");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    save_note_start();
    TRY(process_start_reaping(error));
    exec_keep_oom_score(handover->oom_score);
    affinity_keep_host_stat(handover->host_stat);
    setup_keep_proc(handover->proc);
    process_keep_pipes(handover->pipes);
    if (handover->fork_socket >= 0)
        adopt_expect(handover->fork_socket);
    return uplink_run(&handler, error);
}
