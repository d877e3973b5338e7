/* A child builds a sandbox's root by the usual steps and exits. This process then enters all of
 * that child's namespaces but the one for process ids, since a fork can enter only a PID namespace
 * that lies beneath its own, and one that lay beneath the template's would die with it. */
#include "confine/launch/template.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "confine/namespaces.h"
#include "confine/rootfs.h"
#include "wire/fork.h"
#include "wire/messages.h"
#include "wire/places.h"

static const char *const ENTERED[] = {"user", "mnt", "net", "ipc", "uts"};

typedef struct TemplateLaunch {
    Layout layout;
    Command command;
    Identity identity;
    Trees trees;
    int namespaces[COUNT(ENTERED)];
} TemplateLaunch;

static int receive_settings(TemplateLaunch *launch, Error *error) {
    int fds[PASSED_FDS_MAX];
    size_t count = COUNT(fds);
    cleanup_buf Buf bytes = {0};
    if (receive_with_fds(TEMPLATE_FD, &(char){0}, 1, fds, &count) != 1 || count < 1 ||
        read_all(fds[0], FORK_SETTINGS_MAX, &bytes) < 0)
        return fail(error, EPROTO, "no request came from hutch");
    for (size_t i = 1; i < count; i++)
        if (write(fds[i], "0", 1) != 1)
            return fail_errno(error, "cannot enter the template's cgroup");
    Reader reader = reader_of(buf_data(&bytes), buf_size(&bytes));
    get_layout(&reader, &launch->layout);
    get_command(&reader, &launch->command);
    return reader_done(&reader) ? 0 : fail(error, EPROTO, "the request is malformed");
}

static int build_root(TemplateLaunch *launch, int mapped, Error *error) {
    TRY(namespaces_set_up(error));
    if (!launch->identity.by_root)
        TRY(trees_open(&launch->layout, &launch->identity, &launch->trees, error));
    if (read(mapped, &(char){0}, 1) != 1)
        _exit(1);
    TRY(identity_assume(SANDBOX_UID, error));
    return rootfs_enter(&launch->layout, &launch->trees, error);
}

static int hold_namespaces(TemplateLaunch *launch, pid_t builder, Error *error) {
    for (size_t i = 0; i < COUNT(ENTERED); i++) {
        char path[48];
        snprintf(path, sizeof path, "/proc/%d/ns/%s", builder, ENTERED[i]);
        if ((launch->namespaces[i] = open(path, O_RDONLY | O_CLOEXEC)) < 0)
            return fail_errno(error, "cannot open %s", path);
    }
    return 0;
}

static int make_namespaces(TemplateLaunch *launch, Error *error) {
    int mapped[2], status;
    if (pipe2(mapped, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    pid_t builder = namespaces_fork_child(error);
    TRY(builder);
    if (builder == 0) {
        close(mapped[1]);
        TRY(build_root(launch, mapped[0], error));
        _exit(0);
    }
    TRY(identity_map_with_spares(&launch->identity, builder, error));
    TRY(hold_namespaces(launch, builder, error));
    if (write(mapped[1], "", 1) != 1 || waitpid(builder, &status, 0) < 0 || status != 0)
        return fail(error, EIO, "cannot build the template's root");
    return 0;
}

static int enter_namespaces(const TemplateLaunch *launch, Error *error) {
    for (size_t i = 0; i < COUNT(ENTERED); i++)
        if (setns(launch->namespaces[i], 0) < 0)
            return fail_errno(error, "cannot enter the template's %s namespace", ENTERED[i]);
    if (unshare(CLONE_NEWCGROUP) < 0)
        return fail_errno(error, "cannot create the cgroup namespace");
    return 0;
}

int template_enter(Handover *unused, Error *error) {
    TemplateLaunch launch = {0};
    /* Opened first, so that it takes the number that the interpreter expects. */
    if (open("/proc/self", O_RDONLY | O_DIRECTORY) != TEMPLATE_PROC_FD)
        return fail_errno(error, "cannot open /proc/self");
    /* Forks inherit this. It makes the kernel kill the code before hutch-init, as in guest/exec.c.
     */
    write_setting(TEMPLATE_PROC_FD, "oom_score_adj", NULL, "1000");
    TRY(receive_settings(&launch, error));
    TRY(identity_choose(&launch.identity, error));
    if (launch.identity.by_root)
        TRY(trees_open(&launch.layout, &launch.identity, &launch.trees, error));
    TRY(make_namespaces(&launch, error));
    TRY(enter_namespaces(&launch, error));
    TRY(identity_assume(SANDBOX_UID, error));
    TRY(identity_drop_privileges(error));
    umask(022);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        send_with_fds(TEMPLATE_FD, "", 1, launch.namespaces, 1) < 0)
        return fail(error, EPIPE, "hutch has gone");
    execve(launch.command.argv.items[0], launch.command.argv.items, launch.command.env.items);
    return fail_errno(error, "cannot run %s", launch.command.argv.items[0]);
}
