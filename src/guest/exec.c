#include "guest/exec.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "confine/restrict.h"
#include "confine/seccomp/filter.h"
#include "guest/affinity.h"
#include "guest/setup.h"

/* The child shares our memory until it execs, and we are suspended, so it reports by writing here.
 */
typedef struct ExecChild {
    const Command *command;
    const Account *account;
    const char *program;
    const int *fds;
    enum { STEP_PREPARE, STEP_CWD, STEP_FILTER, STEP_EXEC } step;
    int code;
} ExecChild;

static int oom_score = -1;
static char own_oom_score[16];

void exec_keep_oom_score(int fd) {
    oom_score = fd;
    if (oom_score >= 0 && read(oom_score, own_oom_score, sizeof own_oom_score - 1) <= 0)
        close_fd(&oom_score);
}

/* A child inherits the score, and the highest makes the kernel kill it before us when memory runs
 * out. That only decides who is left to report it: the limit holds either way. */
static void set_oom_score(const char *score) {
    if (oom_score >= 0 && pwrite(oom_score, score, strlen(score), 0) < 0)
        close_fd(&oom_score);
}

static int prepare(const ExecChild *child) {
    sigset_t none;
    sigemptyset(&none);
    if (setsid() < 0 || signal(SIGPIPE, SIG_DFL) == SIG_ERR ||
        signal(SIGXFSZ, SIG_DFL) == SIG_ERR || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return -1;
    /* The sources are all above 3, and like every other descriptor they close on exec. */
    for (int i = 0; i < MUX_LANES; i++)
        if (child->fds[i] >= 0 && dup2(child->fds[i], i) < 0)
            return -1;
    if ((child->command->flags & COMMAND_TERMINAL) && ioctl(0, TIOCSCTTY, 0) < 0)
        return -1;
    /* Or the program could not open /dev/stdout, nor its terminal. */
    for (int i = LANE_STDIN; i <= LANE_STDERR; i++)
        account_take(child->account, i, "");
    return restrict_open_files(setup_applied()) < 0 ? -1 : account_assume(child->account);
}

static int become_program(ExecChild *child) {
    const Buf *filter = &setup_applied()->filter;
    if (prepare(child) < 0)
        return errno;
    affinity_apply(0);
    child->step = STEP_CWD;
    if (chdir(child->command->cwd) < 0)
        return errno;
    child->step = STEP_FILTER;
    int result = buf_size(filter) ? syscall_filter_add(buf_data(filter), buf_size(filter)) : 0;
    if (result < 0)
        return -result;
    child->step = STEP_EXEC;
    execve(child->program, child->command->argv.items, child->command->env.items);
    return errno;
}

static int child_main(void *arg) {
    ExecChild *child = arg;
    child->code = become_program(child);
    return 127;
}

static int explain(const ExecChild *child, Error *error) {
    const char *cause = strerror(child->code);
    if (child->step == STEP_CWD)
        return fail(error, ENOTDIR, "cannot enter %s: %s", child->command->cwd, cause);
    if (child->step == STEP_FILTER)
        return fail(error, EINVAL, "cannot apply the seccomp profile: %s", cause);
    if (child->step == STEP_PREPARE)
        return fail(error, EINVAL, "cannot prepare the process: %s", cause);
    if (child->code == ENOENT && child->program[0] == '/' && access(child->program, F_OK) == 0)
        cause = "the interpreter or loader that it names is not in the sandbox";
    return fail(error, child->code, "cannot run %s: %s", child->program, cause);
}

pid_t exec_command(const Command *command, const Account *account, const int fds[static MUX_LANES],
                   Error *error) {
    static char stack[32 * KIB] __attribute__((aligned(16)));
    const char *name = command->argv.items[0];
    cleanup_free char *program =
        strchr(name, '/') ? xstrdup(name) : find_program(name, env_get(&command->env, "PATH"));
    if (!program)
        return fail(error, ENOENT, "%s: command not found", name);

    ExecChild child = {.command = command, .account = account, .program = program, .fds = fds};
    set_oom_score("1000");
    pid_t pid = clone(child_main, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &child);
    if (pid < 0)
        pid = fail_errno(error, "cannot start a process");
    set_oom_score(own_oom_score);
    if (pid < 0 || child.code == 0)
        return pid;
    waitpid(pid, NULL, 0);
    return explain(&child, error);
}
