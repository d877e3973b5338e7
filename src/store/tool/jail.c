#include "store/tool/jail.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "confine/ids/id_range.h"
#include "confine/landlock.h"
#include "store/tool/worker.h"

#define JAIL_MEMORY_MAX (4096 * MIB) /* xz and zstd headers say how much they want */
#define BIT(capability) (1U << (capability))
/* They reach no file or id outside the user namespace's range. */
#define KEPT_CAPABILITIES                                                                          \
    (BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_FSETID) |                  \
     BIT(CAP_SETFCAP) | BIT(CAP_SETUID) | BIT(CAP_SETGID))

static IdRange jail_ids;

typedef struct AllowedCall {
    int syscall;
    unsigned argument; /* in which the bits of `refused` must be clear */
    uint64_t refused;
} AllowedCall;

/* No sockets, processes or new code; no devices but whiteouts. */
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
    {SCMP_SYS(openat)},
    {SCMP_SYS(openat2)},
    {SCMP_SYS(mkdirat)},
    {SCMP_SYS(fchmodat)},
    {SCMP_SYS(fchownat)},
    {SCMP_SYS(mknodat), 3, UINT32_MAX},
    {SCMP_SYS(flistxattr)},
    {SCMP_SYS(fgetxattr)},
    {SCMP_SYS(fsetxattr)},
    {SCMP_SYS(fremovexattr)},
    {SCMP_SYS(copy_file_range)},
    {SCMP_SYS(ftruncate)},
    {SCMP_SYS(utimensat)},
    {SCMP_SYS(linkat)},
    {SCMP_SYS(symlinkat)},
    {SCMP_SYS(readlinkat)},
    {SCMP_SYS(unlinkat)},
    {SCMP_SYS(rename)},
    {SCMP_SYS(renameat)},
    {SCMP_SYS(renameat2)},
    {SCMP_SYS(fchmod)},
    {SCMP_SYS(fstatfs)},
    {SCMP_SYS(syncfs)},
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
    {SCMP_SYS(sysinfo)},
    {SCMP_SYS(setgroups)},
    {SCMP_SYS(setresgid)},
    {SCMP_SYS(setresuid)},
    {SCMP_SYS(prctl), 0, UINT32_MAX & ~PR_SET_PDEATHSIG},
    {SCMP_SYS(getppid)},
    {SCMP_SYS(exit_group)},
};

static int enter_range(Error *error) {
    TRY(id_range_find(&jail_ids, error));
    TRY(id_range_enter(&jail_ids, error));
    return worker_follow_parent(error);
}

int jail_enter_as_owner(Error *error) {
    return geteuid() == 0 ? 0 : enter_range(error);
}

static int mount_source(const char *source, Error *error) {
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV};
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount(source, JAIL_SOURCE, NULL, MS_BIND | MS_REC, NULL) < 0 ||
        mount_setattr(AT_FDCWD, JAIL_SOURCE, AT_RECURSIVE, &read_only, sizeof read_only) < 0)
        return fail_errno(error, "cannot mount %s", source);
    return 0;
}

/* In a user namespace root cannot pass through the folders of other users, so it looks up both
 * paths before it enters one. */
int jail_prepare(const char *root, const char *source, Error *error) {
    if (chdir(root) < 0)
        return fail_errno(error, "cannot enter %s", root);
    bool mounted = source && unshare(CLONE_NEWNS) == 0;
    if (mounted)
        TRY(mount_source(source, error));
    TRY(enter_range(error));
    if (source && !mounted)
        TRY(mount_source(source, error));
    if (unshare(CLONE_NEWNET | CLONE_NEWIPC) < 0)
        return fail_errno(error, "cannot make namespaces (`hutch doctor` says why)");
    return 0;
}

static int set_limits(Error *error) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = KEPT_CAPABILITIES, .permitted = KEPT_CAPABILITIES}};
    if (syscall(SYS_capset, &header, kept) < 0)
        return fail_errno(error, "cannot drop capabilities");
    /* A merge has a folder open for each layer at each depth. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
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

int jail_lock(Error *error) {
    if (chroot(".") < 0)
        return fail_errno(error, "cannot change the root");
    TRY(set_limits(error));
    return close(STDERR_FILENO) < 0 ? fail_errno(error, "cannot close standard error")
                                    : load_filter(error);
}

int jail_enter(const char *root, const char *source, Error *error) {
    umask(022);
    if (jail_prepare(root, source, error) < 0 || jail_lock(error) < 0)
        return fail_prefix(error, "cannot confine the process that reads it");
    return 0;
}

int jail_enter_folders(const Strv *readable, const Strv *writable, Error *error) {
    umask(022);
    TRY(jail_enter_as_owner(error));
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot set no-new-privileges");
    TRY(landlock_apply(
        &(LandlockRules){.readable = readable, .writable = writable, .makes_whiteouts = true},
        error));
    TRY(set_limits(error));
    return load_filter(error);
}

int jail_become_root(Error *error) {
    TRY(id_range_become_root(&jail_ids, error));
    return worker_follow_parent(error);
}

unsigned jail_id_count(void) {
    return jail_ids.source == IDS_SINGLE ? 1 : ID_RANGE_SIZE;
}

int jail_make_folder(int dir, const char *name, Error *error) {
    IdRange ids;
    TRY(id_range_find(&ids, error));
    if (mkdirat(dir, name, 0700) < 0 || fchmodat(dir, name, 0755, 0) < 0 ||
        fchownat(dir, name, ids.root_uid, ids.root_gid, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot make a folder for the uid %u in the store", ids.root_uid);
    return 0;
}
