/* Two processes share the work. The launcher, which the engine spawned, does what needs the
 * caller's own rights on the host, forks PID 1 into the new namespaces, and exits. */
#include "confine/launch/launcher.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/io.h"
#include "confine/disk.h"
#include "confine/ids/id_range.h"
#include "confine/ids/root_inside.h"
#include "confine/launch/fork_request.h"
#include "confine/namespaces.h"
#include "confine/rootfs.h"
#include "wire/launch.h"
#include "wire/places.h"

#define LAYOUT_MAX (16 * MIB)

typedef struct Launch {
    Layout layout;
    Identity identity;
    unsigned inner_id;
    Trees trees;
    char *disk;
    int cgroup2;
    bool forked;
    ForkRequest fork;
    Handover *handover;
    int mapped[2]; /* a pipe: one byte says that PID 1's ids are mapped */
} Launch;

static void report(pid_t pid, const Error *error) {
    LaunchReport packet = {.pid = pid};
    if (error)
        packet.error = *error;
    send(LAUNCH_FD, &packet, sizeof packet, MSG_NOSIGNAL);
}

static int read_layout(int fd, Layout *layout, Error *error) {
    cleanup_buf Buf bytes = {0};
    int result = read_all(fd, LAYOUT_MAX, &bytes);
    if (result < 0)
        return fail(error, -result, "cannot read the layout: %s", strerror(-result));
    Reader reader = reader_of(buf_data(&bytes), buf_size(&bytes));
    get_layout(&reader, layout);
    return reader_done(&reader) ? 0 : fail(error, EPROTO, "the layout is malformed");
}

static int keep_pipes(int pipes[static 2], Error *error) {
    for (int i = 0; i < 2; i++)
        if (fcntl(pipes[i] = LAUNCH_PIPES_FD + i, F_SETFD, FD_CLOEXEC) < 0)
            return fail_errno(error, "the code's pipes are missing");
    return 0;
}

static int receive_request(Launch *launch, Error *error) {
    LaunchRequest request;
    int fds[PASSED_FDS_MAX];
    size_t count = COUNT(fds);
    if (receive_with_fds(LAUNCH_FD, &request, sizeof request, fds, &count) != sizeof request ||
        count < (request.cgroup2 ? 2 : 1))
        return fail(error, EPROTO, "no request came from hutch");
    TRY(read_layout(fds[0], &launch->layout, error));
    close(fds[0]);

    if (request.pipes)
        TRY(keep_pipes(launch->handover->pipes, error));
    launch->forked = request.forked;
    launch->disk = xmemdup(request.disk, strnlen(request.disk, sizeof request.disk));
    launch->cgroup2 = request.cgroup2 ? fds[1] : -1;
    for (size_t i = 1; i < count && !request.cgroup2; i++) {
        if (write(fds[i], "0", 1) != 1)
            return fail_errno(error, "cannot enter the sandbox's cgroup");
        close(fds[i]);
    }
    return 0;
}

static int open_mounts(Launch *launch, Error *error) {
    if (launch->layout.disk_bytes)
        TRY(launch->trees.disk = disk_open(launch->disk, &launch->identity, error));
    return trees_open(&launch->layout, &launch->identity, &launch->trees, error);
}

/* Returns 0 in PID 1 and its id in the launcher. */
static pid_t fork_init(Launch *launch, Error *error) {
    TRY(receive_request(launch, error));
    TRY(launch->layout.writable_root
            ? identity_of_range(&launch->layout.ids, &launch->identity, error)
            : identity_choose(&launch->identity, error));
    if (launch->identity.by_root)
        TRY(open_mounts(launch, error));
    if (launch->forked)
        TRY(fork_request_prepare(&launch->fork, &launch->identity, &launch->cgroup2, error));
    if (pipe2(launch->mapped, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");

    /* The engine stops a launcher with SIGTERM. From here it must live to name its child. */
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    return namespaces_fork(launch->cgroup2, error);
}

static int finish_launcher(const Launch *launch, pid_t pid, Error *error) {
    int result =
        launch->layout.writable_root
            ? id_range_map(&launch->layout.ids, pid, error)
            : identity_map(&launch->identity, pid, launch->inner_id, launch->inner_id, error);
    if (result == 0 && write(launch->mapped[1], "", 1) != 1)
        result = fail_errno(error, "cannot wake the sandbox");
    report(pid, NULL);
    return result;
}

/* If the byte does not come, the launcher has told the engine why. */
static void wait_for_ids(const Launch *launch) {
    if (read(launch->mapped[0], &(char){0}, 1) != 1)
        _exit(1);
}

static int become_user(Launch *launch, Error *error) {
    if (!launch->identity.by_root)
        TRY(open_mounts(launch, error));
    wait_for_ids(launch);
    return identity_assume(launch->inner_id, error);
}

/* The ids come first: with them root can enter any folder of the caller's, whatever its mode, and
 * the search of a mount must see all that the code will. */
static int become_root(Launch *launch, Error *error) {
    wait_for_ids(launch);
    if (!launch->identity.by_root)
        TRY(open_mounts(launch, error));
    TRY(layers_open(&launch->layout.layers, &launch->trees.layers, error));
    TRY(id_range_become_root(&launch->layout.ids, error));
    return launch->handover->proc = root_inside_open_proc(error);
}

static int build_sandbox(Launch *launch, Error *error) {
    close_fd(&launch->mapped[1]);
    launch->handover->oom_score = open_oom_score();
    launch->handover->host_stat = open_host_stat();
    TRY(namespaces_set_up(error));
    TRY(launch->layout.writable_root ? become_root(launch, error) : become_user(launch, error));
    launch->layout.sets_quotas = true;
    TRY(rootfs_enter(&launch->layout, &launch->trees, error));
    if (launch->forked)
        TRY(fork_request_send(&launch->fork, &launch->handover->fork_socket, error));
    /* The parent-death signal is set after the change of uid, which clears it. Had the engine died
     * before now, the closed channel ends us instead. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno(error, "cannot tie the sandbox's life to hutch's");
    return 0;
}

int launcher_enter_as(unsigned id, Handover *out, Error *error) {
    Launch launch = {
        .inner_id = id, .handover = out, .trees.disk = -1, .cgroup2 = -1, .mapped = {-1, -1}};
    pid_t pid = fork_init(&launch, error);
    int result = pid < 0   ? pid
                 : pid > 0 ? finish_launcher(&launch, pid, error)
                           : build_sandbox(&launch, error);
    if (result < 0)
        report(0, error);
    else if (pid > 0)
        _exit(0);
    layout_clear(&launch.layout);
    close_fd(&launch.trees.disk);
    free(launch.disk);
    trees_close(&launch.trees);
    close_fd(&launch.cgroup2);
    close_fd(&launch.mapped[0]);
    close(LAUNCH_FD);
    return result;
}

int launcher_enter(Handover *out, Error *error) {
    return launcher_enter_as(SANDBOX_UID, out, error);
}
