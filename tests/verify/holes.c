/* Makes a hutch-init with a layer missing, to show that the probes notice. The linker puts these in
 * place of the real steps, so the product's own source has no such switch. HOLES names the layers.
 */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "confine/ids/id_range.h"
#include "confine/ids/identity.h"
#include "confine/ids/root_inside.h"
#include "confine/landlock.h"
#include "confine/namespaces.h"
#include "confine/rootfs.h"
#include "confine/seccomp/filter.h"
#include "guest/core/account.h"
#include "guest/net/dns.h"

#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name

WRAP(syscall_filter_apply);
WRAP(landlock_apply);
WRAP(identity_drop_privileges);
WRAP(root_inside_drop);
WRAP(root_inside_nest);
WRAP(account_assume);
WRAP(id_range_map);
WRAP(mount_setattr);
WRAP(rootfs_enter);
WRAP(namespaces_fork);
WRAP(namespaces_set_up);
WRAP(dns_start);
WRAP(receive_with_fds);

static bool dropped(const char *layer) {
    return strstr(getenv("HOLES") ?: "", layer) != NULL;
}

int __wrap_syscall_filter_apply(int *listener, Error *error) {
    *listener = -1;
    return dropped("seccomp") ? 0 : __real_syscall_filter_apply(listener, error);
}

/* Claims that it was applied. */
int __wrap_landlock_apply(const LandlockRules *rules, Error *error) {
    return dropped("landlock") ? (int)landlock_abi() : __real_landlock_apply(rules, error);
}

int __wrap_identity_drop_privileges(Error *error) {
    if (!dropped("privileges"))
        return __real_identity_drop_privileges(error);
    return prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
}

int __wrap_root_inside_drop(RootIds ids, bool allows_set_id, Error *error) {
    return dropped("privileges") ? 0 : __real_root_inside_drop(ids, allows_set_id, error);
}

/* It makes init untraceable again. */
int __wrap_account_assume(const Account *account) {
    return dropped("privileges") ? 0 : __real_account_assume(account);
}

int __wrap_root_inside_nest(int proc, RootIds ids, Error *error) {
    return dropped("nesting") ? 0 : __real_root_inside_nest(proc, ids, error);
}

/* Root inside is the host's root. */
int __wrap_id_range_map(const IdRange *range, pid_t pid, Error *error) {
    if (!dropped("ids"))
        return __real_id_range_map(range, pid, error);
    for (const char *kind = "ug"; *kind; kind++) {
        cleanup_free char *path = xasprintf("/proc/%d/%cid_map", pid, *kind);
        TRY(write_setting(AT_FDCWD, path, error, "0 0 1\n1 %u %u", range->root_uid, ID_RANGE_SIZE));
    }
    return 0;
}

int __wrap_mount_setattr(int dir, const char *path, unsigned flags, struct mount_attr *change,
                         size_t size) {
    if (dropped("read-only"))
        change->attr_set &= ~(uint64_t)MOUNT_ATTR_RDONLY;
    return __real_mount_setattr(dir, path, flags, change, size);
}

/* Stays in the host's root, with just enough on top of it for the probe to run. */
int __wrap_rootfs_enter(const Layout *layout, const Trees *trees, Error *error) {
    if (!dropped("mounts"))
        return __real_rootfs_enter(layout, trees, error);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("proc", "/proc", "proc", 0, NULL) < 0 || mount("opt", "/opt", "tmpfs", 0, NULL) < 0 ||
        mount("tmp", "/tmp", "tmpfs", 0, NULL) < 0)
        return fail_errno(error, "cannot mount");
    for (const LayoutFile *file = layout->files; file < layout->files + layout->file_count;
         file++) {
        if (!path_within(file->path, "/opt") || !S_ISREG(file->mode))
            continue;
        cleanup_free char *parent = path_dirname(file->path);
        TRY(make_dirs(parent, 0755, error));
        TRY(write_new_file(AT_FDCWD, file->path, 0755, buf_data(&file->contents),
                           buf_size(&file->contents), error));
    }
    return 0;
}

pid_t __wrap_namespaces_fork(int cgroup, Error *error) {
    if (!dropped("network"))
        return __real_namespaces_fork(dropped("cgroups") ? -1 : cgroup, error);
    long pid =
        syscall(SYS_clone, CLONE_PARENT | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | SIGCHLD,
                NULL, NULL, NULL, NULL);
    return pid < 0 ? fail_errno(error, "cannot clone") : (pid_t)pid;
}

int __wrap_namespaces_set_up(Error *error) {
    return dropped("network") ? 0 : __real_namespaces_set_up(error);
}

int __wrap_dns_start(Error *error) {
    return dropped("network") ? 0 : __real_dns_start(error);
}

/* The launch request's descriptors after the first are the cgroups'. */
ssize_t __wrap_receive_with_fds(int socket, void *data, size_t size, int *fds, size_t *count) {
    ssize_t got = __real_receive_with_fds(socket, data, size, fds, count);
    for (size_t i = 1; i < *count && dropped("cgroups"); i++) {
        close(fds[i]);
        fds[i] = open("/dev/null", O_WRONLY | O_CLOEXEC);
    }
    return got;
}
