#include "base/child.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"

#define COLLECTED_MAX (16 * MIB)

#define CHILD_STACK_SIZE (64 * KIB)

/* A child usually gets a copy of every descriptor, and closes each. If the few that it needs are
 * lent to these low ones, it need copy no higher. */
static struct {
    pthread_mutex_t lock;
    int null, slots[SPAWN_FDS_MAX];
    int end; /* past the highest, or 0 if none is reserved */
} low = {PTHREAD_MUTEX_INITIALIZER};

typedef struct Birth {
    const Spawn *request;
    int fds[SPAWN_FDS_MAX], count;
    int code; /* why it did not get as far as its program */
} Birth;

void spawn_reserve_descriptors(void) {
    if (low.end || close_range(INT_MAX, INT_MAX, 0) < 0 ||
        (low.null = open("/dev/null", O_RDWR | O_CLOEXEC)) < 0)
        return;
    for (size_t i = 0; i < SPAWN_FDS_MAX; i++)
        if ((low.slots[i] = fcntl(low.null, F_DUPFD_CLOEXEC, SPAWN_FDS_MAX)) < 0)
            return;
    low.end = low.slots[SPAWN_FDS_MAX - 1] + 1;
}

/* These two run in the child, in its parent's memory and on a stack that ASan does not know. */
__attribute__((no_sanitize_address)) static int arrange_descriptors(Birth *birth) {
    if (low.end && close_range((unsigned)low.end, UINT_MAX, CLOSE_RANGE_UNSHARE) < 0)
        return -1;
    /* A source among the targets might be overwritten before its turn. */
    for (int *fd = birth->fds; fd < birth->fds + birth->count; fd++)
        if (*fd >= 0 && *fd < birth->count && (*fd = fcntl(*fd, F_DUPFD, birth->count)) < 0)
            return -1;
    for (int i = 0; i < birth->count; i++) {
        int fd = birth->fds[i];
        /* All below it are open by now, so that is the one that open() gives. */
        if (fd < 0)
            close(i);
        if ((fd < 0 ? open("/dev/null", O_RDWR) : dup2(fd, i)) < 0)
            return -1;
    }
    closefrom(birth->count);
    return 0;
}

__attribute__((no_sanitize_address)) static int become_program(void *arg) {
    static const char *const no_env[] = {NULL};
    static const uint64_t nothing[4]; /* to the kernel, both SIG_DFL and an empty mask */
    Birth *birth = arg;
    const Spawn *request = birth->request;
    for (int signal = 1; signal < NSIG; signal++)
        syscall(SYS_rt_sigaction, signal, nothing, NULL, sizeof *nothing);
    if ((!request->new_session || setsid() >= 0) && arrange_descriptors(birth) == 0 &&
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, nothing, NULL, sizeof *nothing) == 0)
        syscall(SYS_execve, request->argv[0], request->argv, request->env ?: no_env);
    birth->code = errno;
    return 127;
}

/* Returns once the child has become its program, or has failed to. */
static pid_t give_birth(Birth *birth) {
    cleanup_free char *stack = xreallocarray(NULL, 1, CHILD_STACK_SIZE);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = clone(become_program, stack + CHILD_STACK_SIZE,
                      CLONE_VM | CLONE_VFORK | SIGCHLD | (low.end ? CLONE_FILES : 0), birth);
    if (pid < 0)
        birth->code = errno;
    else if (birth->code)
        waitpid(pid, NULL, 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pid;
}

pid_t spawn(const Spawn *request, Error *error) {
    if (request->fd_count > SPAWN_FDS_MAX)
        return fail(error, EINVAL, "too many descriptors for %s", request->argv[0]);
    Birth birth = {request, .count = (int)MAX(request->fd_count, 3)};
    pthread_mutex_lock(&low.lock);
    for (size_t i = 0; i < SPAWN_FDS_MAX; i++) {
        int fd = i < request->fd_count ? request->fds[i] : -1;
        birth.fds[i] = fd >= 0 && low.end ? dup3(fd, low.slots[i], O_CLOEXEC) : fd;
        if (fd >= 0 && birth.fds[i] < 0)
            birth.code = errno;
    }
    pid_t pid = birth.code ? -1 : give_birth(&birth);
    for (size_t i = 0; low.end && i < request->fd_count; i++)
        dup3(low.null, low.slots[i], O_CLOEXEC);
    pthread_mutex_unlock(&low.lock);
    return birth.code ? fail(error, birth.code, "cannot start %s: %s", request->argv[0],
                             strerror(birth.code))
                      : pid;
}

static int collect(int fd, Buf *out, Error *error) {
    if (out && (lseek(fd, 0, SEEK_SET) < 0 || read_all(fd, COLLECTED_MAX, out) < 0))
        return fail(error, EFBIG, "a helper program wrote more than 16 MiB");
    return 0;
}

int spawn_and_wait(const char *const *argv, const char *const *env, const Buf *input, Buf *out,
                   Buf *err, unsigned timeout_ms, Error *error) {
    input = input ? input : &(const Buf){0};
    cleanup_close int in_fd = memory_file("stdin", buf_data(input), buf_size(input), error);
    cleanup_close int out_fd = memory_file("stdout", "", 0, error);
    cleanup_close int err_fd = memory_file("stderr", "", 0, error);
    TRY(MIN(in_fd, MIN(out_fd, err_fd)));

    pid_t pid = spawn(&(Spawn){argv, env, (int[]){in_fd, out_fd, err_fd}, 3}, error);
    TRY(pid);
    cleanup_close int handle = process_handle(pid);
    struct pollfd ended = {.fd = handle, .events = POLLIN};
    bool in_time = handle >= 0 && TEMP_FAILURE_RETRY(poll(&ended, 1, (int)timeout_ms)) == 1;
    if (!in_time)
        kill(pid, SIGKILL);
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(error, "cannot wait for %s", argv[0]);
    if (handle < 0)
        return fail(error, -handle, "cannot watch %s: %s", argv[0], strerror(-handle));
    if (!in_time)
        return fail(error, ETIMEDOUT, "%s did not finish in %u ms", argv[0], timeout_ms);
    TRY(collect(out_fd, out, error));
    TRY(collect(err_fd, err, error));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

char *find_program(const char *name, const char *search) {
    cleanup_strv Strv dirs = {0};
    strv_split(&dirs, search ? search : "", ":");
    STRV_FOREACH (dir, &dirs) {
        cleanup_free char *path = path_join(dir, name);
        struct stat status;
        if (path[0] == '/' && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
            (status.st_mode & 0111))
            return TAKE(path);
    }
    return NULL;
}

int process_handle(pid_t pid) {
    int handle = (int)syscall(SYS_pidfd_open, pid, 0);
    return handle < 0 ? -errno : handle;
}

int process_handle_signal(int handle, int signal) {
    return syscall(SYS_pidfd_send_signal, handle, signal, NULL, 0) < 0 ? -errno : 0;
}
