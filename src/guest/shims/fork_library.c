/* The library that a template interpreter loads: its side of wire/fork.h.
 *
 * A process enters a PID namespace only by being born in it, and becomes a child of its init only
 * by being orphaned there. That takes two go-betweens. Both share the template's memory, so its
 * page tables are copied once:
 *
 *   template --vfork--> enters the namespaces --vfork--> is born inside --fork--> the code */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "confine/ids/identity.h"
#include "confine/restrict.h"
#include "confine/seccomp/filter.h"
#include "wire/fork.h"
#include "wire/mux.h"
#include "wire/places.h"

/* Where the fork keeps its socket once all other descriptors have gone: above the lanes. */
#define REPLY_FD MUX_LANES

__attribute__((visibility("default"))) int hutch_serve_forks(void);

typedef struct ForkCall {
    int fds[PASSED_FDS_MAX];
    size_t count;
} ForkCall;

static void report(int socket, pid_t pid, int listener, const Error *error) {
    ForkReport packet = {.pid = pid};
    if (error)
        packet.error = *error;
    send_with_fds(socket, &packet, sizeof packet, &listener, listener >= 0);
}

static int enter_namespaces(const ForkCall *request) {
    for (size_t i = FORK_FIRST_NAMESPACE; i < FORK_FIRST_CGROUP - 1; i++)
        TRY(setns(request->fds[i], 0));
    return 0;
}

/* Returns the errno that the child exited with, or 0. */
static int outcome_of(pid_t child) {
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

/* Returns -1 in the fork, which has its own copy of this stack. In the template, returns 0 or an
 * errno, by which time both go-betweens have gone. */
static int fork_into_sandbox(const ForkCall *request) {
    /* NOLINTBEGIN(clang-analyzer-*fork): the parents are suspended, and no child returns */
    pid_t outer = vfork();
    if (outer != 0)
        return outcome_of(outer);
    if (enter_namespaces(request) < 0)
        _exit(errno);
    pid_t inner = vfork();
    if (inner != 0)
        _exit(outcome_of(inner));
    pid_t code = fork();
    if (code != 0)
        _exit(code < 0 ? errno : 0);
    return -1;
    /* NOLINTEND(clang-analyzer-*fork) */
}

/* The cgroup namespace comes after the cgroups, which cannot be reached from outside its root. */
static int enter_cgroups(const ForkCall *request, Error *error) {
    for (size_t i = FORK_FIRST_CGROUP; i < request->count; i++)
        if (write(request->fds[i], "0", 1) != 1)
            return fail_errno(error, "the fork cannot enter the sandbox's cgroup");
    if (setns(request->fds[FORK_FIRST_CGROUP - 1], CLONE_NEWCGROUP) < 0)
        return fail_errno(error, "the fork cannot enter the sandbox's cgroup namespace");
    return 0;
}

/* Replaces every descriptor of the template's, but for REPLY_FD. */
static int take_descriptors(Buf *settings, Error *error) {
    int fds[1 + MUX_LANES];
    size_t count = COUNT(fds);
    if (receive_with_fds(REPLY_FD, &(char){0}, 1, fds, &count) != 1 || count != COUNT(fds) ||
        read_all(fds[0], FORK_SETTINGS_MAX, settings) < 0)
        return fail(error, EPROTO, "no settings came for the fork");
    for (int lane = 0; lane < MUX_LANES; lane++)
        if (dup2(fds[1 + lane], lane) < 0)
            return fail_errno(error, "the fork cannot take its descriptors");
    if (close_range(REPLY_FD + 1, ~0U, 0) < 0)
        return fail_errno(error, "the fork cannot close its descriptors");
    return 0;
}

/* The inner go-between, born just before us, shares the template's memory, and even as a zombie
 * would hide from the watchdog whose child we are. It has almost always gone already. */
static bool become_orphan(void) {
    while (kill(getpid() - 1, 0) == 0 || errno != ESRCH)
        usleep(100);
    return getppid() == 1;
}

static int become_code(const ForkCall *request, Error *error) {
    TRY(enter_cgroups(request, error));
    /* The template's socket too: while any copy is open, its death goes unnoticed. */
    if (close_range(REPLY_FD + 1, ~0U, 0) < 0 || dup2(STDERR_FILENO, TEMPLATE_FD) < 0)
        return fail_errno(error, "the fork cannot close the template's descriptors");
    cleanup_buf Buf settings = {0};
    TRY(take_descriptors(&settings, error));
    Reader reader = reader_of(buf_data(&settings), buf_size(&settings));
    cleanup(setup_clear) Setup setup = {0};
    get_setup(&reader, &setup);
    cleanup_free char *cwd = get_string(&reader, PATH_MAX - 1);
    if (!reader_done(&reader))
        return fail(error, EPROTO, "the fork's settings are malformed");
    if (!become_orphan() || setsid() < 0)
        return fail(error, EPERM, "the fork is not hutch-init's own child");

    cleanup_close int listener = -1;
    TRY(identity_assume(SANDBOX_UID, error));
    TRY(restrict_self(&setup, false, &(Confinement){0}, &listener, error));
    if (chdir(cwd) < 0)
        return fail_errno(error, "cannot enter %s", cwd);
    /* As after an exec: without it, a process's own files in /proc belong to root. */
    if (prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        return fail_errno(error, "the fork cannot take back its files in /proc");
    report(REPLY_FD, getpid(), listener, NULL);
    close_fd(&listener);
    close(REPLY_FD);
    /* These two steps could make sending the report impossible, so they come after it. If one
     * fails, the fork exits. */
    if (restrict_open_files(&setup) < 0 ||
        (buf_size(&setup.filter) &&
         syscall_filter_add(buf_data(&setup.filter), buf_size(&setup.filter)) < 0))
        _exit(1);
    return 0;
}

/* Returns in each fork, confined and with its lanes as descriptors 0 to 3; never in the template,
 * which exits when the engine closes its socket. TEMPLATE_PROC_FD must still be open. */
int hutch_serve_forks(void) {
    /* The libraries' fork handlers stop their threads the first time, which is best done here. */
    pid_t trial = fork();
    if (trial == 0)
        _exit(0);
    _Static_assert(TEMPLATE_PROC_FD == REPLY_FD, "this keeps the number free of any request's");
    if (outcome_of(trial) != 0 || dup2(STDERR_FILENO, REPLY_FD) < 0 ||
        send(TEMPLATE_FD, "\n", 1, MSG_NOSIGNAL) != 1)
        _exit(1);
    for (;;) {
        ForkCall request = {.count = COUNT(request.fds)};
        if (receive_with_fds(TEMPLATE_FD, &(char){0}, 1, request.fds, &request.count) != 1 ||
            request.count < FORK_FIRST_CGROUP)
            _exit(0);
        Error error = {0};
        int code = fork_into_sandbox(&request);
        if (code < 0) {
            if (dup2(request.fds[FORK_REPLY], REPLY_FD) >= 0 && become_code(&request, &error) == 0)
                return 0;
            report(REPLY_FD, 0, -1, &error);
            _exit(1);
        }
        if (code > 0) {
            error_set(&error, code, "cannot fork into the sandbox: %s", strerror(code));
            report(request.fds[FORK_REPLY], 0, -1, &error);
        }
        for (size_t i = 0; i < request.count; i++)
            close(request.fds[i]);
    }
}
