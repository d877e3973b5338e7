#include "cli/run/early_exit.h"

#include <sched.h>
#include <signal.h>
#include <sys/stat.h>

#include "egress/proxy_process.h"

/* The kernel's fixed number for the first PID namespace. */
#define HOST_PID_NAMESPACE 0xeffffffcU

/* The child and hutch-init become orphans, and a container's PID 1 may never collect those. */
static bool orphans_are_collected(void) {
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == HOST_PID_NAMESPACE;
}

static int finish(void *engine) {
    /* A caller that reads our output waits for these to close. */
    close_range(STDIN_FILENO, STDERR_FILENO, 0);
    engine_free(engine);
    _exit(0);
}

void early_exit(Engine *engine, int status) {
    static char stack[256 * KIB] __attribute__((aligned(16)));
#ifdef __SANITIZE_ADDRESS__
    return; /* Leaks are looked for at a normal exit. test_early_exit.py runs the optimised build.
             */
#endif
    /* A proxy has leases to revoke, and the caller should know that they are gone. */
    if (proxy_process_was_used(engine->supervisor.proxy) || engine->supervisor.sandbox_count != 1 ||
        !orphans_are_collected())
        return;
    /* Threads end when we exit, so the child would wait for their tasks for ever. */
    if (!workers_are_idle(engine->workers))
        return;
    /* Whoever started us may start something else there as soon as we exit. */
    if (limiter_info(engine->limiter)->borrows_cgroup)
        return;
    /* Sharing our memory saves copying it, and is safe since we touch none of it again. */
    if (clone(finish, stack + sizeof stack, CLONE_VM | SIGCHLD, engine) > 0)
        _exit(status);
}
