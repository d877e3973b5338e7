#include "confine/launch/renames.h"

#include <linux/filter.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "confine/copy_up.h"

static int plain_call(long number, int dir, const char *path, uintptr_t third, uintptr_t fourth) {
    long result = syscall(number, dir, path, third, fourth);
    return result < 0 ? -errno : (int)result;
}

static _Noreturn void answer_renames(int socket, dev_t spared) {
    int listener;
    if (receive_with_fds(socket, &(char){0}, 1, &listener, &(size_t){1}) != 1)
        _exit(1);
    /* The first three are the channel, whose end the engine must see when runsc has gone. */
    close_range(0, STDERR_FILENO, 0);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0 && errno != EINTR &&
            errno != ENOENT)
            _exit(1);
        if (!call.pid)
            continue;
        copy_up_for_call(&call, spared, plain_call);
        struct seccomp_notif_resp answer = {.id = call.id,
                                            .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
}

static int divert_renames(void) {
    const struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    cleanup_buf Buf rules = {0};
    copy_up_divert(&rules);
    buf_add(&rules, &allow, sizeof allow);
    struct sock_fprog program = {buf_size(&rules) / sizeof allow, (void *)buf_data(&rules)};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                        &program);
}

int renames_start_listener(const char *spared, Error *error) {
    struct stat root;
    int ends[2];
    if (stat(spared, &root) < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot prepare for renames");
    cleanup_close int ours = ends[0], theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        answer_renames(theirs, root.st_dev);
    cleanup_close int listener = pid < 0 ? -1 : divert_renames();
    if (listener < 0 || send_with_fds(ours, "", 1, &listener, 1) < 0)
        return fail_errno(error, "cannot listen for renames");
    return 0;
}
