#include "store/jail.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "confine/identity.h"

#define JAIL_MEMORY_MAX (4096 * MIB) /* xz and zstd headers say how much they want */
#define SET_ID (S_ISUID | S_ISGID)

typedef struct AllowedCall {
    int syscall;
    unsigned argument; /* in which the bits of `refused` must be clear */
    uint64_t refused;
} AllowedCall;

/* No sockets, processes or new code; no devices, FIFOs or set-id files. */
static const AllowedCall ALLOWED[] = {
    {SCMP_SYS(read)},
    {SCMP_SYS(pread64)},
    {SCMP_SYS(write)},
    {SCMP_SYS(pwrite64)},
    {SCMP_SYS(lseek)},
    {SCMP_SYS(close)},
    {SCMP_SYS(fcntl)},
    {SCMP_SYS(fstat)},
    {SCMP_SYS(newfstatat)},
    {SCMP_SYS(getdents64)},
    {SCMP_SYS(openat), 3, SET_ID},
    {SCMP_SYS(openat2)},
    {SCMP_SYS(mkdirat), 2, SET_ID},
    {SCMP_SYS(fchmod), 1, SET_ID},
    {SCMP_SYS(fchmodat), 2, SET_ID},
    {SCMP_SYS(ftruncate)},
    {SCMP_SYS(utimensat)},
    {SCMP_SYS(linkat)},
    {SCMP_SYS(symlinkat)},
    {SCMP_SYS(readlinkat)},
    {SCMP_SYS(unlinkat)},
    {SCMP_SYS(rename)},
    {SCMP_SYS(renameat)},
    {SCMP_SYS(mmap), 2, PROT_EXEC},
    {SCMP_SYS(mprotect), 2, PROT_EXEC},
    {SCMP_SYS(mremap)},
    {SCMP_SYS(munmap)},
    {SCMP_SYS(madvise)},
    {SCMP_SYS(brk)},
    {SCMP_SYS(futex)},
    {SCMP_SYS(clock_gettime)},
    {SCMP_SYS(getrandom)},
    {SCMP_SYS(sigaltstack)},
    {SCMP_SYS(exit_group)},
};

/* Root needs no user namespace for the rest, and would lose the files of other users in one. */
static int enter_namespaces(Error *error) {
    unsigned uid = geteuid(), gid = getegid();
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC) == 0)
        return 0;
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC) < 0)
        return fail_errno(error, "cannot make namespaces (`hutch doctor` says why)");
    TRY(write_setting(AT_FDCWD, "/proc/self/setgroups", error, "deny"));
    TRY(write_setting(AT_FDCWD, "/proc/self/uid_map", error, "%u %u 1", uid, uid));
    return write_setting(AT_FDCWD, "/proc/self/gid_map", error, "%u %u 1", gid, gid);
}

static int change_root(const char *work, const char *folder, Error *error) {
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV};
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 || chdir(work) < 0 ||
        mkdir(JAIL_SOURCE, 0755) < 0)
        return fail_errno(error, "cannot prepare %s", work);
    if (folder &&
        (mount(folder, JAIL_SOURCE, NULL, MS_BIND | MS_REC, NULL) < 0 ||
         mount_setattr(AT_FDCWD, JAIL_SOURCE, AT_RECURSIVE, &read_only, sizeof read_only) < 0))
        return fail_errno(error, "cannot mount %s", folder);
    return chroot(".") < 0 ? fail_errno(error, "cannot change the root") : 0;
}

static int drop_privileges(Error *error) {
    TRY(identity_drop_capabilities(error));
#ifndef __SANITIZE_ADDRESS__ /* which reserves terabytes */
    struct rlimit memory;
    if (getrlimit(RLIMIT_AS, &memory) == 0 && memory.rlim_cur > JAIL_MEMORY_MAX &&
        setrlimit(RLIMIT_AS, &(struct rlimit){JAIL_MEMORY_MAX, JAIL_MEMORY_MAX}) < 0)
        return fail_errno(error, "cannot limit memory");
#endif
    return 0;
}

static int load_filter(Error *error) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int result = filter ? 0 : -ENOMEM;
    for (const AllowedCall *rule = ALLOWED; result == 0 && rule < ALLOWED + COUNT(ALLOWED); rule++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, rule->syscall, rule->refused ? 1 : 0,
                                  SCMP_CMP(rule->argument, SCMP_CMP_MASKED_EQ, rule->refused, 0));
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result < 0 ? fail(error, -result, "cannot filter syscalls: %s", strerror(-result)) : 0;
}

static int confine(const char *work, const char *folder, pid_t parent, Error *error) {
    umask(022);
    if (close_range(STDERR_FILENO, ~0U, 0) < 0)
        return fail_errno(error, "cannot close descriptors");
    TRY(enter_namespaces(error));
    TRY(change_root(work, folder, error));
    TRY(drop_privileges(error));
    /* A change of credentials clears the parent-death signal, so it is set last. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return fail(error, ESRCH, "its parent has gone");
    return load_filter(error);
}

int jail_enter(const char *work, const char *folder, pid_t parent, Error *error) {
    if (confine(work, folder, parent, error) < 0)
        return fail_prefix(error, "cannot confine the process that unpacks it");
    return 0;
}
