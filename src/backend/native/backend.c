/* The native backend: namespaces on the host's own kernel. The work is done by a freshly spawned
 * `hutch-init native`, so that no sandbox starts as a copy of this process; see wire/launch.h. */
#include "backend/native/backend.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "backend/host.h"
#include "backend/native/template.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/loop/reaper.h"
#include "base/text.h"
#include "wire/launch.h"

#define EXPLANATION_MAX 600

typedef struct Native {
    Guest guest;
    struct event_base *base;
    LimitGroup *limit_group;
    Disk *disk, *changes; /* of the scratch space and of a project; either may be NULL */
    unsigned disks_awaited;
    LaunchRequest request;
    int layout; /* a file, until the request is sent */
    Reaper launcher, init;
    struct event *reports; /* NULL once the launch socket has closed */
    int explanation;       /* a pipe from its standard error, or -1 */
    Error failure;
    Usage usage;
    bool killed, measured;
    void (*gone)(void *arg, const Error *why);
    void *arg;
} Native;

static void check_gone(Native *native) {
    if (!native->reports && !native->launcher.pid && !native->init.pid)
        native->gone(native->arg, native->failure.code ? &native->failure : NULL);
}

void native_usage(Guest *guest, Usage *out) {
    Native *native = (Native *)guest;
    if (native->limit_group && !native->measured)
        limit_group_usage(native->limit_group, &native->usage);
    *out = native->usage;
    out->disk_excess = disk_excess(native->disk) ?: disk_excess(native->changes);
}

void native_kill(Guest *guest) {
    Native *native = (Native *)guest;
    native->killed = true;
    reaper_signal(&native->launcher, SIGTERM);
    /* When PID 1 dies, the kernel kills all else in its namespace before it tells us. */
    reaper_signal(&native->init, SIGKILL);
    if (native->init.pid)
        limit_group_kill(native->limit_group);
}

static void on_failure(void *arg, const Error *why) {
    Native *native = arg;
    if (!native->failure.code && !native->killed)
        native->failure = *why;
    native_kill(&native->guest);
}

static void on_launcher_ended(void *arg) {
    Native *native = arg;
    reaper_collect(&native->launcher);
    check_gone(native);
}

static void read_explanation(Native *native) {
    char text[EXPLANATION_MAX] = "";
    if (native->explanation < 0 || read(native->explanation, text, sizeof text - 1) <= 0 ||
        native->failure.code)
        return;
    *strchrnul(text, '\n') = '\0';
    cleanup_free char *line = text_escape(text);
    error_set(&native->failure, EIO, "%s failed: %s", native->guest.backend->name, line);
}

static void on_init_ended(void *arg) {
    Native *native = arg;
    /* The watchdog can read a zombie's figures, and after that there is nothing to read. */
    if (!native->killed)
        limit_group_usage(native->limit_group, &native->usage);
    native->measured = true;
    reaper_collect(&native->init);
    read_explanation(native);
    check_gone(native);
}

static void close_reports(Native *native) {
    int fd = event_get_fd(native->reports);
    event_free(TAKE(native->reports));
    close(fd);
}

/* Only the launcher and PID 1 hold the other end, and they close it before any code runs. */
static void on_report(evutil_socket_t fd, short what, void *arg) {
    Native *native = arg;
    LaunchReport report;
    ssize_t got = recv(fd, &report, sizeof report, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
        return;
    if (got != sizeof report) {
        close_reports(native);
        check_gone(native);
    } else if (report.pid > 0) {
        reaper_start(&native->init, native->base, report.pid, on_init_ended, native);
        limit_group_entered(native->limit_group, report.pid);
        Error error;
        if ((native->disk && disk_guard(native->disk, report.pid, &error) < 0) ||
            (native->changes && disk_guard(native->changes, report.pid, &error) < 0))
            on_failure(native, &error);
        if (native->killed)
            native_kill(&native->guest);
    } else if (!native->failure.code) {
        native->failure = report.error;
        host_explain(&native->failure);
    }
}

static int spawn_launcher(Native *native, const NativeVariant *variant, const int *pipes,
                          Error *error) {
    cleanup_free char *program = NULL;
    TRY(helper_path("hutch-init", &program, error));
    int channel[2], reports[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0)
        return fail_errno(error, "cannot make the channel");
    cleanup_close int our_channel = channel[0], their_channel = channel[1];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, reports) < 0)
        return fail_errno(error, "cannot make the launch socket");
    cleanup_close int our_reports = reports[0], their_reports = reports[1];
    /* It is read only at the end, so a writer must not wait for room. */
    int errors[2] = {-1, -1};
    if (variant->explains && pipe2(errors, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(error, "cannot make a pipe");
    cleanup_close int our_errors = errors[0], their_errors = errors[1];

    const int fds[] = {their_channel,
                       their_channel,
                       their_errors,
                       [LAUNCH_FD] = their_reports,
                       [LAUNCH_PIPES_FD] = pipes ? pipes[0] : -1,
                       pipes ? pipes[1] : -1};
    pid_t pid = spawn(&(Spawn){.argv = (const char *[]){program, variant->mode, NULL},
                               .fds = fds,
                               .fd_count = pipes ? COUNT(fds) : LAUNCH_PIPES_FD,
                               .new_session = true},
                      error);
    TRY(pid);
    reaper_start(&native->launcher, native->base, pid, on_launcher_ended, native);
    native->guest.channel = take_fd(&our_channel);
    native->explanation = take_fd(&our_errors);
    native->reports =
        event_new(native->base, take_fd(&our_reports), EV_READ | EV_PERSIST, on_report, native);
    if (!native->reports || event_add(native->reports, NULL) < 0)
        abort();
    return 0;
}

static int send_request(Native *native, Error *error) {
    cleanup_close int layout = take_fd(&native->layout);
    const CgroupFds *cgroup_fds = limit_group_fds(native->limit_group);
    LaunchRequest *request = &native->request;
    request->cgroup2 = cgroup_fds->dir >= 0;
    int fds[1 + CGROUP_FDS_MAX] = {layout, cgroup_fds->dir};
    memcpy(fds + 1, cgroup_fds->tasks, cgroup_fds->task_count * sizeof *fds);
    ssize_t sent = send_with_fds(event_get_fd(native->reports), request, sizeof *request, fds,
                                 1 + (request->cgroup2 ? 1 : cgroup_fds->task_count));
    if (sent < 0)
        return fail_as(error, ERROR_TRANSIENT, "cannot reach hutch-init: %s", strerror((int)-sent));
    return 0;
}

static void on_any_disk_ready(void *arg, const char *path, bool hard) {
    Native *native = arg;
    Error error;
    native->guest.disk_is_sampled |= !hard;
    if (--native->disks_awaited == 0 && native->reports && !native->killed &&
        send_request(native, &error) < 0)
        on_failure(native, &error);
}

static void on_disk_ready(void *arg, const char *path, bool hard) {
    Native *native = arg;
    snprintf(native->request.disk, sizeof native->request.disk, "%s", path);
    on_any_disk_ready(native, path, hard);
}

static int order_disks(Native *native, const GuestSpec *spec, Error *error) {
    const Layout *layout = spec->layout;
    DiskSpec disk = {layout->disk_bytes, spec->disk_folder, on_disk_ready, on_failure, native};
    DiskSpec changes = {spec->policy->disk_mb * MIB, layout->changes, on_any_disk_ready, on_failure,
                        native};
    if (layout->disk_bytes)
        TRY(disk_new(spec->disks, &disk, &native->disk, error));
    if (layout->changes && !layout->reviews_changes)
        TRY(disk_new(spec->disks, &changes, &native->changes, error));
    native->disks_awaited = !!native->disk + !!native->changes;
    return 0;
}

/* It is sent at once, or when the disks are ready. */
static int prepare_request(Native *native, const GuestSpec *spec, const Limits *allowance,
                           Error *error) {
    /* The process limit has one extra, for hutch-init. The launcher is gone before the code
     * starts. */
    Limits limits = {spec->policy->memory_mb * MIB, spec->policy->cpus,
                     spec->policy->processes + 1};
    limits.memory_bytes += allowance->memory_bytes;
    limits.processes += allowance->processes;
    limits.memory_file = allowance->memory_file;
    TRY(limit_group_new(spec->limiter, spec->id, &limits, &native->limit_group, error));

    cleanup_buf Buf layout = {0};
    put_layout(&layout, spec->layout);
    TRY(native->layout = memory_file("layout", buf_data(&layout), buf_size(&layout), error));
    native->request.forked = spec->template != NULL;
    native->request.pipes = spec->pipes != NULL;
    TRY(order_disks(native, spec, error));
    if (native->disks_awaited > 0)
        return 0;
    TRY(send_request(native, error));
    if (spec->template)
        TRY(template_send_to_launcher(spec->template, native->limit_group,
                                      event_get_fd(native->reports), error));
    return 0;
}

int native_start_variant(const GuestSpec *spec, const NativeVariant *variant, Guest **out,
                         Error *error) {
    cleanup_free Native *native = NEW(Native);
    *native = (Native){.guest.backend = variant->backend,
                       .base = spec->base,
                       .layout = -1,
                       .gone = spec->gone,
                       .arg = spec->arg};
    /* The launcher starts up while we make the cgroups. */
    TRY(spawn_launcher(native, variant, spec->pipes, error));
    if (prepare_request(native, spec, &variant->allowance, &native->failure) < 0)
        native_kill(&native->guest);
    guest_report_devices(&native->guest, spec->policy);
    *out = &TAKE(native)->guest;
    return 0;
}

static int native_start(const GuestSpec *spec, Guest **out, Error *error) {
    return native_start_variant(spec, &(NativeVariant){&NATIVE_BACKEND, "native"}, out, error);
}

void native_free(Guest *guest) {
    Native *native = (Native *)guest;
    limit_group_free(native->limit_group);
    disk_release(native->disk);
    disk_release(native->changes);
    close_fd(&native->layout);
    close_fd(&native->explanation);
    json_decref(guest->isolation);
    free(native);
}

const Backend NATIVE_BACKEND = {
    .name = "native",
    .start_timeout_s = 60,
    .takes_pipes = true,
    .takes_forks = true,
    .takes_layers = true,
    .takes_root = true,
    .takes_devices = true,
    .takes_snapshot = true,
    .takes_disk = true,
    .dies_unattended = true,
    .start = native_start,
    .kill = native_kill,
    .usage = native_usage,
    .free = native_free,
};
