/* The docker backend: a container of Docker's or Podman's. A keeper process talks to the engine
 * (see backend/docker/request.h). This side believes nothing of the container until it has seen,
 * in /proc and the cgroups, that the runtime and the limits are those that were asked for. */
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "backend/docker/cgroup.h"
#include "backend/docker/request.h"
#include "backend/gvisor/backend.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/loop/reaper.h"
#include "base/path.h"
#include "base/text.h"
#include "wire/places.h"

#define DEFAULT_SOCKET "/var/run/docker.sock"
#define KATA_MEMORY_ALLOWANCE (256 * MIB)
#define RUNC_THREADS_MIN 16 /* runc's own, before it becomes hutch-init */

typedef struct Container {
    Guest guest;
    Reaper keeper;
    struct event *reports;
    Wall wall;
    Limits limits;
    ContainerCgroup cgroup;
    int first_process; /* a handle, once it is known */
    Usage usage;
    Error failure;
    bool killed;
    void (*gone)(void *arg, const Error *why);
    void *arg;
} Container;

typedef struct ClientProgram {
    char *program;
    const char *socket; /* empty for Podman */
} ClientProgram;

static const LimiterInfo ENGINE_LIMITS[] = {
    [1] = {"cgroup1", .limits_cpu = true},
    [2] = {"cgroup2", .limits_cpu = true},
};

/* What the container's first process is called on the host. */
static const struct {
    Wall wall;
    const char *prefix;
} HOST_PROCESSES[] = {
    {WALL_USER_KERNEL, "runsc-sandbox"}, {WALL_KVM, "qemu-system-"},
    {WALL_KVM, "cloud-hypervisor"},      {WALL_KVM, "firecracker"},
    {WALL_KVM, "containerd-shim-kata"},
};

/* Guessed from the runtime's name. check_wall() verifies it once the container runs. */
static Wall container_wall(const Policy *policy) {
    const char *runtime = policy->container_runtime ?: "";
    if (strstr(runtime, "kata"))
        return WALL_KVM;
    return strstr(runtime, "runsc") || strstr(runtime, "gvisor") ? WALL_USER_KERNEL : WALL_SHARED;
}

static char *find_client_program(const char *name) {
    return find_program(name, getenv("PATH")) ?: find_program(name, SANDBOX_PATH);
}

static int find_docker(const char *host, ClientProgram *out, Error *error) {
    out->socket = host ? text_after(host, "unix://") : DEFAULT_SOCKET;
    if (!out->socket || out->socket[0] != '/')
        return fail(error, EINVAL,
                    "DOCKER_HOST must be unix:///PATH, since a container mounts this host's files");
    if (access(out->socket, R_OK | W_OK) < 0)
        return fail(error, ENOENT, "cannot use Docker at %s: %s; %s", out->socket, strerror(errno),
                    errno == EACCES ? "join the docker group, or use Podman"
                                    : "start it, or try: apt install docker.io (or podman)");
    if (!(out->program = find_client_program("docker")))
        return fail(error, ENOENT,
                    "the docker client is not installed; try: apt install docker.io");
    return 0;
}

/* Docker is the default. Podman is used if Docker is absent and no setting asks for it. */
static int find_client(const Policy *policy, ClientProgram *out, Error *error) {
    const char *host = getenv("DOCKER_HOST"), *engine = policy->container_engine;
    host = host && host[0] ? host : NULL;
    if (!engine || streq(engine, "docker")) {
        int result = find_docker(host, out, error);
        if (result == 0 || engine || host)
            return result;
    }
    *out = (ClientProgram){find_client_program("podman"), ""};
    if (out->program)
        return 0;
    return engine ? fail(error, ENOENT, "Podman is not installed; try: apt install podman")
                  : -ENOENT;
}

static int container_check(const Policy *policy, Error *error) {
    ClientProgram client = {0};
    if (container_wall(policy) == WALL_KVM && access("/dev/kvm", F_OK) < 0)
        return fail(error, ENOENT, "Kata needs KVM, and this host has no /dev/kvm");
    if (container_wall(policy) != WALL_SHARED && policy->devices.count > 0)
        return fail(error, ENOTSUP, "a runtime with a kernel of its own takes no devices");
    TRY(find_client(policy, &client, error));
    free(client.program);
    return 0;
}

static void container_usage(Guest *guest, Usage *out) {
    Container *container = (Container *)guest;
    container_cgroup_usage(&container->cgroup, &container->usage);
    *out = container->usage;
}

static void container_kill(Guest *guest) {
    Container *container = (Container *)guest;
    container_cgroup_usage(&container->cgroup, &container->usage);
    container->killed = true;
    shutdown(event_get_fd(container->reports), SHUT_WR);
    reaper_signal(&container->keeper, SIGCONT); /* in case it has been stopped */
    /* Quicker than the keeper, where we may. */
    if (container->first_process >= 0)
        process_handle_signal(container->first_process, SIGKILL);
}

static int check_wall(Wall wall, pid_t pid, Error *error) {
    cleanup_buf Buf words = {0};
    cleanup_free char *path = xasprintf("/proc/%d/cmdline", pid);
    if (wall == WALL_SHARED)
        return 0;
    TRY(read_file(AT_FDCWD, path, MIB, &words, error));
    const char *name = path_basename(buf_data(&words));
    for (size_t i = 0; i < COUNT(HOST_PROCESSES); i++)
        if (HOST_PROCESSES[i].wall == wall && text_after(name, HOST_PROCESSES[i].prefix))
            return 0;
    return fail(error, ENOTSUP, "the engine's runtime of that name is not %s: it started %.100s",
                wall == WALL_KVM ? "Kata" : "gVisor", buf_data(&words));
}

static int admit(Container *container, const KeeperReport *report, Error *error) {
    /* The pidfd is opened before the checks, so that it refers either to the process that they
     * examine or to a dead one, never to a later process with that id. */
    cleanup_close int handle = process_handle(report->pid);
    int limited = container_cgroup_open(&container->cgroup, report->pid, report->container,
                                        &container->limits, error);
    if (limited < 0 && container->wall == WALL_KVM)
        return fail(error, ENOTSUP,
                    "Kata has put no limits on its virtual machine that hutch can see from the "
                    "host. Use the microvm backend");
    TRY(limited);
    TRY(check_wall(container->wall, report->pid, error));
    container->first_process = take_fd(&handle);
    container->guest.limits = &ENGINE_LIMITS[container->cgroup.version];
    if (send(event_get_fd(container->reports), "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        return fail_errno(error, "cannot reach hutch-container");
    return 0;
}

/* A runtime with a kernel of its own dies whole when memory runs out, and the engine removes its
 * cgroup with the count in it. So under such a runtime, a kill that hutch did not send is reported
 * as running out of memory. */
static void on_report(evutil_socket_t fd, short what, void *arg) {
    Container *container = arg;
    KeeperReport report;
    ssize_t got;
    while ((got = recv(fd, &report, sizeof report, MSG_DONTWAIT)) == sizeof report) {
        Error why;
        if (container->failure.code)
            continue;
        if (report.kind == KEEPER_FAILED)
            container->failure = report.error;
        else if (report.kind == KEEPER_SAW_KILL)
            container->usage.memory_kills += container->wall != WALL_SHARED && !container->killed;
        else if (!container->killed && admit(container, &report, &why) < 0) {
            container->failure = why;
            container_kill(&container->guest);
        }
    }
    if (got == 0)
        event_del(container->reports);
}

static void on_keeper_ended(void *arg) {
    Container *container = arg;
    reaper_collect(&container->keeper);
    on_report(event_get_fd(container->reports), EV_READ, container);
    container_kill(&container->guest);
    container->gone(container->arg, container->failure.code ? &container->failure : NULL);
}

/* Under an engine, gVisor serves each mount with threads of its own. */
#define THREADS_PER_MOUNT 4

static Limits limits_for(const Policy *policy, const Layout *layout, Wall wall) {
    /* The process limit has one extra, for hutch-init. */
    Limits limits = {policy->memory_mb * MIB, policy->cpus, policy->processes + 1};
    if (wall != WALL_SHARED) {
        Limits allowance = gvisor_allowance(policy);
        limits.memory_bytes += wall == WALL_KVM ? KATA_MEMORY_ALLOWANCE : allowance.memory_bytes;
        limits.processes += allowance.processes + THREADS_PER_MOUNT * layout->mount_count;
    }
    limits.processes = MAX(limits.processes, RUNC_THREADS_MIN);
    return limits;
}

/* Returns a file that holds the keeper's request. */
static int write_request(const Container *container, const GuestSpec *spec,
                         const ClientProgram *client, Error *error) {
    cleanup_free char *init = NULL;
    TRY(helper_path("hutch-init", &init, error));
    cleanup(container_request_clear) ContainerRequest request = {
        .id = xstrdup(spec->id),
        .program = xstrdup(client->program),
        .socket = xstrdup(client->socket),
        .runtime = xstrdup(spec->policy->container_runtime),
        /* A name that nobody can foresee: see keeper/mounts.c. */
        .init = xasprintf(SANDBOX_INIT "-%s", spec->id),
        .own_kernel = container->wall != WALL_SHARED,
        .is_kata = container->wall == WALL_KVM,
        .limits = container->limits,
        .open_files = spec->policy->open_files,
    };
    layout_copy(&request.layout, spec->layout, "");
    layout_add_mount(&request.layout, init, request.init, MOUNT_SYSTEM);
    if (container->wall == WALL_USER_KERNEL)
        gvisor_add_shim(&request.layout);
    cleanup_buf Buf bytes = {0};
    put_container_request(&bytes, &request);
    return memory_file("request", buf_data(&bytes), buf_size(&bytes), error);
}

/* In a session of its own, it outlives a signal to hutch's process group, and tidies up. */
static int spawn_keeper(Container *container, struct event_base *base, int request, Error *error) {
    cleanup_free char *program = NULL;
    TRY(helper_path("hutch-container", &program, error));
    int channel[2], control[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0)
        return fail_errno(error, "cannot make the channel");
    cleanup_close int our_channel = channel[0], their_channel = channel[1];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) < 0)
        return fail_errno(error, "cannot make the keeper's socket");
    cleanup_close int our_control = control[0], their_control = control[1];

    const int fds[] = {their_channel, their_channel, -1, [KEEPER_CONTROL] = their_control,
                       [KEEPER_REQUEST] = request};
    pid_t pid = spawn(&(Spawn){(const char *[]){program, NULL}, (const char **)environ, fds,
                               COUNT(fds), .new_session = true},
                      error);
    TRY(pid);
    reaper_start(&container->keeper, base, pid, on_keeper_ended, container);
    container->guest.channel = take_fd(&our_channel);
    container->reports =
        event_new(base, take_fd(&our_control), EV_READ | EV_PERSIST, on_report, container);
    if (!container->reports || event_add(container->reports, NULL) < 0)
        abort();
    return 0;
}

static int container_start(const GuestSpec *spec, Guest **out, Error *error) {
    const Policy *policy = spec->policy;
    ClientProgram client = {0};
    TRY(find_client(policy, &client, error));
    cleanup_free char *program = client.program;
    cleanup_free Container *container = NEW(Container);
    *container = (Container){.guest.backend = &DOCKER_BACKEND,
                             .wall = container_wall(policy),
                             .first_process = -1,
                             .gone = spec->gone,
                             .arg = spec->arg};
    container->limits = limits_for(policy, spec->layout, container->wall);
    container->guest.counts_processes = container->limits.processes > policy->processes + 1;
    cleanup_close int request = write_request(container, spec, &client, error);
    TRY(request);
    TRY(spawn_keeper(container, spec->base, request, error));
    container->guest.isolation = json_pack("{ss ss?}", "engine", path_basename(program), "runtime",
                                           policy->container_runtime);
    guest_report_devices(&container->guest, policy);
    *out = &TAKE(container)->guest;
    return 0;
}

static void container_free(Guest *guest) {
    Container *container = (Container *)guest;
    int control = event_get_fd(container->reports);
    event_free(container->reports);
    close(control);
    close_fd(&container->first_process);
    container_cgroup_close(&container->cgroup);
    json_decref(guest->isolation);
    free(container);
}

const Backend DOCKER_BACKEND = {
    .name = "docker",
    .takes_runtime = true,
    .takes_devices = true,
    .start_timeout_s = 120,
    .own_cgroups = true,
    .check = container_check,
    .wall = container_wall,
    .start = container_start,
    .kill = container_kill,
    .usage = container_usage,
    .free = container_free,
};
