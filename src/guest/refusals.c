/* A chmod done for the code leaves it no race to win. Its path is copied and opened once, as a
 * folder, and the mode is set through that descriptor, which is ours and cannot come to mean a
 * file. The caller's own call never goes on to the kernel. */
#include "guest/refusals.h"

#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "confine/copy_up.h"
#include "confine/seccomp/filter.h"
#include "guest/sysinfo.h"
#include "guest/tracing.h"

#define NR_FCHMODAT2 452

/* Any chmod, in the terms of fchmodat2. */
typedef struct Chmod {
    int dir;
    uint64_t path; /* an address in the caller; 0 for `dir` itself */
    mode_t mode;
    unsigned flags;
} Chmod;

static bool read_arguments(const struct seccomp_data *call, Chmod *out) {
    const __u64 *args = call->args;
    switch (call->nr) {
#ifdef SYS_chmod
    case SYS_chmod:
        *out = (Chmod){AT_FDCWD, args[0], (mode_t)args[1]};
        return out->path != 0;
#endif
    case SYS_fchmod:
        *out = (Chmod){(int)args[0], 0, (mode_t)args[1], AT_EMPTY_PATH};
        return out->dir >= 0;
    case SYS_fchmodat:
    case NR_FCHMODAT2:
        *out = (Chmod){(int)args[0], args[1], (mode_t)args[2],
                       call->nr == NR_FCHMODAT2 ? (unsigned)args[3] : 0};
        return out->path != 0 && !(out->flags & ~(unsigned)(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH));
    default:
        return false;
    }
}

static bool read_path(pid_t pid, uint64_t address, char path[static PATH_MAX]) {
    cleanup_free char *name = xasprintf("/proc/%d/mem", pid);
    cleanup_close int memory = open(name, O_RDONLY | O_CLOEXEC);
    ssize_t size = memory < 0 ? -1 : pread(memory, path, PATH_MAX, (off_t)address);
    return size > 0 && memchr(path, '\0', (size_t)size);
}

static int open_callers(pid_t pid, int fd) {
    cleanup_free char *name =
        fd == AT_FDCWD ? xasprintf("/proc/%d/cwd", pid) : xasprintf("/proc/%d/fd/%d", pid, fd);
    int folder = open(name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 ? -EPERM : folder;
}

static int open_folder(pid_t pid, const Chmod *asked, const char *path) {
    /* This is how libc changes a mode without following a link. */
    const char *descriptor = text_after(path, "/proc/self/fd/");
    uint64_t number;
    if (descriptor && text_to_u64(descriptor, INT_MAX, &number) && asked->flags == 0)
        return open_callers(pid, (int)number);
    if (!path[0])
        return asked->flags & AT_EMPTY_PATH ? open_callers(pid, asked->dir) : -ENOENT;
    cleanup_close int start = open_callers(pid, path[0] == '/' ? AT_FDCWD : asked->dir);
    TRY(start);
    /* Other links of /proc would lead to our descriptors, not the caller's. */
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC |
                                    (asked->flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0),
                           .resolve = RESOLVE_NO_MAGICLINKS};
    return syscall_with_key(SYS_openat2, start, path, (uintptr_t)&how, sizeof how);
}

/* If `call` is a chmod of a folder or of nothing, does it and returns true, with 0 or a negative
 * errno in `result`. */
static bool chmod_folder(int listener, const struct seccomp_notif *call, int *result) {
    Chmod asked;
    char path[PATH_MAX] = "";
    if (!read_arguments(&call->data, &asked) ||
        (asked.path && !read_path((pid_t)call->pid, asked.path, path)))
        return false;
    cleanup_close int folder = open_folder((pid_t)call->pid, &asked, path);
    if (folder < 0) {
        *result = folder;
        return folder == -ENOENT || folder == -EACCES;
    }
    /* Had the caller gone, its id could be another's by now. */
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0)
        return false;
    cleanup_free char *ours = xasprintf("/proc/self/fd/%d", folder);
    *result = syscall_with_key(SYS_fchmodat, AT_FDCWD, ours, asked.mode, 0);
    return true;
}

void refusal_answer(int listener, const Setup *setup, void (*report)(const RefusedCall *call)) {
    struct seccomp_notif call = {0};
    /* Either step fails, harmlessly, if a signal has taken the caller out of its call. */
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    struct seccomp_notif_resp answer = {.id = call.id};
    if (call.data.arch == SYSCALL_ARCH && call.data.nr == SYS_sysinfo) {
        if (!sysinfo_serve(&call, setup->memory_bytes))
            answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    } else if (setup->copies_up && copy_up_is_rename(&call.data)) {
        copy_up_for_call(&call, 0, syscall_with_key);
        answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    } else if (setup->tracing != TRACING_OFF && tracing_admits(&call)) {
        answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    } else if (!chmod_folder(listener, &call, &answer.error)) {
        RefusedCall refused = refused_call_from(&call.data);
        report(&refused);
        answer.error = -EPERM;
    }
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
