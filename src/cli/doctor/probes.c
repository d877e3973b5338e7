/* Each probe applies one layer by the code that sandboxes use, and then tries what the layer should
 * stop. What a kernel says that it has is not taken for proof. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "backend/host.h"
#include "cli/doctor/doctor.h"
#include "confine/ids/idmap.h"
#include "confine/landlock.h"
#include "confine/namespaces.h"
#include "confine/seccomp/filter.h"
#include "confine/trees.h"

#define OLDEST_KERNEL "5.15"

void probe_kernel(Finding *out) {
    struct utsname system = {0};
    uname(&system);
    bool recent = strverscmp(system.release, OLDEST_KERNEL) >= 0;
    finding_set(out, recent ? FINDING_OK : FINDING_MISSING,
                recent ? NULL : "Boot Linux " OLDEST_KERNEL " or later", "Linux %s on %s",
                system.release, system.machine);
}

void probe_container(Finding *out) {
    cleanup_close int root = open("/", O_PATH | O_CLOEXEC);
    cleanup_free char *container = host_container(root);
    finding_set(out, FINDING_OK, NULL, "%s%s", container ? "inside " : "none detected",
                container ?: "");
}

/* Returns 0 in the first process of the namespaces, and 1 in its parent once that has ended. */
static int enter_namespaces(Error *error) {
    const Identity self = {geteuid(), getegid()};
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC |
                CLONE_NEWUTS) < 0)
        return fail_errno(error, "cannot create them");
    /* Root's uid can only be mapped from outside, and nothing below needs it. */
    if (self.host_uid != 0)
        TRY(identity_map(&self, getpid(), self.host_uid, self.host_gid, error));
    TRY(namespaces_set_up(error));
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return fail_errno(error, "cannot mount in them");
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(error, "cannot start a process in them");
    return pid > 0 && waitpid(pid, NULL, 0) == pid;
}

void probe_namespaces(Finding *out) {
    cleanup_close int root = open("/", O_PATH | O_CLOEXEC);
    const char *obstacle = host_namespace_obstacle(root, geteuid() == 0);
    Error error;
    int entered = enter_namespaces(&error);
    if (entered < 0)
        finding_set(out, FINDING_MISSING,
                    obstacle
                        ?: "Use a kernel with CONFIG_USER_NS, and run hutch outside any chroot",
                    "%s", error.message);
    else if (entered == 0)
        finding_set(out, FINDING_OK, NULL, "user, PID, mount, network, IPC, UTS and cgroup");
}

void probe_proc(Finding *out) {
    Error error;
    int entered = enter_namespaces(&error);
    if (entered < 0)
        finding_set(out, FINDING_MISSING, "Mend the namespaces first", "cannot be tried");
    else if (entered == 0 &&
             mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "") < 0)
        finding_set(out, FINDING_MISSING, HOST_PROC_OBSTACLE, "cannot mount one: %s",
                    strerror(errno));
    else if (entered == 0)
        finding_set(out, FINDING_OK, NULL, "a sandbox can have its own");
}

void probe_seccomp(Finding *out) {
    static const char fix[] = "Use a kernel with CONFIG_SECCOMP_FILTER";
    Error error;
    int listener;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (syscall_filter_apply(&listener, &error) < 0) {
        finding_set(out, FINDING_MISSING, fix, "%s", error.message);
        return;
    }
    bool reports = listener >= 0;
    close_fd(&listener); /* or the call below would wait for it */
    if (unshare(0) == 0)
        finding_set(out, FINDING_MISSING, fix, "the filter loads, but refuses nothing");
    else if (!reports)
        finding_set(out, FINDING_LIMITED,
                    "Run hutch outside the sandbox that has taken the listener",
                    "refused calls fail, but are not listed in `denials`");
    else
        finding_set(out, FINDING_OK, NULL, "refused calls fail, and are listed in `denials`");
}

void probe_landlock(Finding *out) {
    static const char fix[] = "Boot Linux 5.19 or later, with landlock in its lsm= list";
    Error error;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int abi = landlock_apply(&(LandlockRules){0}, &error);
    cleanup_close int forbidden = open("/", O_RDONLY | O_CLOEXEC);
    if (abi < 0)
        finding_set(out, FINDING_MISSING, fix, "%s", error.message);
    else if (abi == 0 || forbidden >= 0)
        finding_set(out, FINDING_LIMITED, fix, "not in force, so mounts alone guard the files");
    else
        finding_set(out, FINDING_OK, NULL, "ABI %d", abi);
}

static int try_idmap(Error *error) {
    Identity identity;
    TRY(identity_choose(&identity, error));
    if (!identity.by_root)
        return 0;
    cleanup_close int here = open(".", O_PATH | O_CLOEXEC);
    cleanup_close int tree =
        open_tree(here, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    if (tree < 0)
        return fail_errno(error, "it cannot be bound");
    TRY(idmap_tree(tree, &identity, error));
    return 1;
}

void probe_idmap(Finding *out) {
    Error error;
    int mapped = try_idmap(&error);
    if (mapped < 0)
        finding_set(out, FINDING_LIMITED, "Copy files in and out with --file and --out",
                    "the current folder cannot be mounted writable: %s", error.message);
    else
        finding_set(out, FINDING_OK, NULL,
                    mapped ? "the current folder can be id-mapped"
                           : "an ordinary user needs no id-mapping");
}
