/* The jail is built by the steps of a native sandbox: its own namespaces, a user without
 * privileges, and a read-only root with /usr and the guest's mounts. Its PID 1 serves the guest's
 * disk. The monitor and virtiofsd are its children, and Landlock shows each of the three only what
 * it needs. All end when PID 1 does, which is when the monitor has.
 *
 * As in confine/launch/launcher.c, a short-lived launcher does what needs the caller's rights. */
#include "backend/microvm/jail.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "backend/microvm/image.h"
#include "backend/microvm/relay.h"
#include "backend/microvm/share.h"
#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "confine/ids/id_range.h"
#include "confine/landlock.h"
#include "confine/namespaces.h"
#include "confine/rootfs.h"
#include "confine/seccomp/filter.h"
#include "wire/launch.h"
#include "wire/places.h"

#define SOURCES "/sources"
#define SHARE "/share"
#define MONITOR_MAY_READ "/usr /etc " MONITOR_FILES " /dev/urandom"
#define MONITOR_MAY_WRITE "/dev/null " KVM_DEVICE
#define MONITOR_OPEN_FILES 4096

static const char *const USR_LINKS[] = {"bin", "lib", "lib64"};

typedef struct Jail {
    JailSpec spec;
    const Layout *guest; /* empty for a blank machine */
    Layout layout;
    char *share_server; /* NULL with no writable mount */
    Identity identity;
    Trees trees;
    int reports; /* a pipe for LaunchReports */
} Jail;

/* Ends one of the processes that build the jail. */
static _Noreturn void leave(const Jail *jail, pid_t pid, const Error *error) {
    LaunchReport report = {.pid = pid, .error = *error};
    _exit(write(jail->reports, &report, sizeof report) != sizeof report);
}

static int plan_layout(Jail *jail, Error *error) {
    Layout *layout = &jail->layout;
    const Layout *guest = jail->guest;
    layout->scratch_bytes = 4 * KIB;
    strv_extend(&layout->hide, &guest->hide);
    layout_add_file(layout, SOURCES, S_IFDIR | 0755, "", 0);
    for (size_t i = 0; i < COUNT(USR_LINKS); i++) {
        cleanup_free char *link = path_join("/", USR_LINKS[i]);
        cleanup_free char *target = path_join("usr", USR_LINKS[i]);
        layout_add_link(layout, link, target);
    }
    layout_add_mount(layout, "/usr", "/usr", MOUNT_SYSTEM);
    layout_add_mount(layout, "/etc/ld.so.cache", "/etc/ld.so.cache", MOUNT_SYSTEM);
    layout_add_mount(layout, jail->spec.monitor.kernel, MONITOR_KERNEL, MOUNT_SYSTEM);
    layout_add_mount(layout, jail->spec.monitor.initrd, MONITOR_INITRD, MOUNT_SYSTEM);
    if (jail->spec.monitor.kvm)
        layout_add_mount(layout, KVM_DEVICE, KVM_DEVICE, MOUNT_SYSTEM | MOUNT_DEVICE);
    if (jail->spec.monitor.monitor->takes_paths)
        layout_add_mount(layout, FUSE_DEVICE, FUSE_DEVICE, MOUNT_SYSTEM | MOUNT_DEVICE);
    for (size_t i = 0; i < guest->mount_count; i++) {
        const LayoutMount *mount = &guest->mounts[i];
        bool writable = mount->flags & MOUNT_WRITABLE;
        cleanup_free char *name = entry_name(mount, i);
        cleanup_free char *target = path_join(writable ? SHARE : SOURCES, name);
        layout_add_mount(layout, mount->source, target, mount->flags);
        if (writable && !jail->share_server)
            TRY(share_find_server(&jail->share_server, error));
    }
    const MonitorSetup *setup = &jail->spec.monitor;
    return setup->monitor->add_files ? setup->monitor->add_files(setup, layout, error) : 0;
}

/* Nobody listens for refused calls, so they fail with ENOSYS. */
static int confine(const char *may_read, const char *may_write, Error *error) {
    cleanup_strv Strv readable = {0}, writable = {0};
    strv_split(&readable, may_read, " ");
    strv_split(&writable, may_write, " ");
    TRY(landlock_apply(&(LandlockRules){NULL, &readable, &writable, &readable}, error));
    cleanup_close int listener = -1;
    return syscall_filter_apply(&listener, error);
}

static int pass_on(const int *fds, size_t count, Error *error) {
    for (size_t i = 0; i < count; i++)
        if (fds[i] >= 0 && fcntl(fds[i], F_SETFD, 0) < 0)
            return fail_errno(error, "cannot pass a descriptor to the monitor");
    return 0;
}

static int become_monitor(const Jail *jail, Error *error) {
    const MonitorSetup *setup = &jail->spec.monitor;
    const int sockets[] = {setup->channel, setup->boot, setup->disk, setup->control, setup->share};
    bool by_path = setup->monitor->takes_paths;
    /* Firecracker makes its table of descriptors as large as it may. */
    struct rlimit files = {MONITOR_OPEN_FILES, MONITOR_OPEN_FILES};
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 && errno != EPERM)
        return fail_errno(error, "cannot limit the monitor's open files");
    TRY(identity_drop_privileges(error));
    TRY(confine(MONITOR_MAY_READ,
                by_path ? MONITOR_MAY_WRITE " " MONITOR_FOLDER : MONITOR_MAY_WRITE, error));
    if (by_path) {
        TRY(disk_await_file(MONITOR_DISK, error));
        TRY(relay_start(setup, error));
    }
    TRY(by_path ? pass_on(setup->saved, COUNT(setup->saved), error)
                : pass_on(sockets, COUNT(sockets), error));
    cleanup_strv Strv argv = {0};
    setup->monitor->arguments(setup, &argv);
    execve(argv.items[0], argv.items, (char *[]){NULL});
    return fail_errno(error, "cannot run %s", setup->program);
}

/* virtiofsd wants to accept its client, so the monitor's end is connected beforehand. The address
 * is one that the kernel picks, in the jail's own network namespace. */
static int start_share(Jail *jail, Error *error) {
    cleanup_close int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int client = jail->spec.monitor.share = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_storage storage = {.ss_family = AF_UNIX};
    struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t size = sizeof storage;
    if (listener < 0 || client < 0 || bind(listener, address, sizeof(sa_family_t)) < 0 ||
        listen(listener, 1) < 0 || getsockname(listener, address, &size) < 0 ||
        connect(client, address, size) < 0)
        return fail_errno(error, "cannot make a socket for virtiofsd");
    pid_t pid = fork();
    if (pid == 0) {
        share_become_server(jail->share_server, SHARE, listener, error);
        leave(jail, 0, error);
    }
    return pid < 0 ? fail_errno(error, "cannot start virtiofsd") : 0;
}

static void on_monitor_ended(int signal) {
    _exit(0);
}

/* Returns our end of the disk. A socket also tells of the monitor's end, which a file cannot. */
static int open_disk(Jail *jail, Error *error) {
    int ends[2];
    if (jail->spec.monitor.monitor->takes_paths) {
        sigaction(SIGCHLD,
                  &(struct sigaction){.sa_handler = on_monitor_ended, .sa_flags = SA_NOCLDSTOP},
                  NULL);
        return disk_mount_file(MONITOR_DISK, error);
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot make a socket for the guest's disk");
    jail->spec.monitor.disk = ends[1];
    return ends[0];
}

static int start_monitor(const Jail *jail, int disk, Error *error) {
    pid_t pid = fork();
    if (pid == 0) {
        close(disk);
        become_monitor(jail, error);
        leave(jail, 0, error);
    }
    return pid < 0 ? fail_errno(error, "cannot start the monitor") : 0;
}

static int build_volume(Jail *jail, Error *error) {
    const Layout *guest = jail->guest;
    cleanup_strv Strv sources = {0};
    for (size_t i = 0; i < guest->mount_count; i++) {
        const LayoutMount *mount = &guest->mounts[i];
        cleanup_free char *name = entry_name(mount, i);
        if (!(mount->flags & MOUNT_WRITABLE) && volume_of(mount) == VOLUME_REST)
            strv_addf(&sources, "%s=" SOURCES "/%s", name, name);
    }
    if (guest->writable_root)
        strv_add(&sources, ROOT_ENTRY "=" SOURCES "/" ROOT_ENTRY);
    cleanup_close int file = memory_file("volume", "", 0, error);
    TRY(file);
    TRY(volume_build(&sources, guest->writable_root ? OWNERS_RANGE : OWNERS_USER, file, error));
    return volume_open(file, &jail->spec.disk.volumes[VOLUME_REST], error);
}

/* If the byte does not come, the launcher has said why. */
static void await_ids(int mapped) {
    if (read(mapped, &(char){0}, 1) != 1)
        _exit(1);
}

static int open_trees(Jail *jail, Error *error) {
    return trees_open(&jail->layout, &jail->identity, &jail->trees, error);
}

static int enter_jail(Jail *jail, int mapped, Error *error) {
    await_ids(mapped);
    if (!jail->identity.by_root)
        TRY(open_trees(jail, error));
    TRY(namespaces_set_up(error));
    TRY(jail->guest->writable_root
            ? image_enter(jail->guest, SOURCES "/" ROOT_ENTRY, &jail->layout, &jail->trees, error)
            : identity_assume(SANDBOX_UID, error));
    TRY(rootfs_enter(&jail->layout, &jail->trees, error));
    /* Had the parent died before now, nobody would be reading the reports. */
    struct pollfd reader = {.fd = jail->reports};
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || poll(&reader, 1, 0) != 0)
        _exit(1);
    /* virtiofsd holds a descriptor for each file that the guest remembers. */
    struct rlimit files;
    rlim_t threads = jail->spec.monitor.cpus + MONITOR_THREADS; /* where no cgroup counts them */
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(jail->spec.log, STDOUT_FILENO) < 0 ||
        dup2(jail->spec.log, STDERR_FILENO) < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){threads, threads}) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
        return fail_errno(error, "cannot set up the monitor's jail");
    return 0;
}

static int run_init(Jail *jail, int mapped, Error *error) {
    TRY(enter_jail(jail, mapped, error));
    if (jail->share_server)
        TRY(start_share(jail, error));
    int served = open_disk(jail, error);
    TRY(served);
    TRY(start_monitor(jail, served, error));
    TRY(jail->guest->writable_root ? image_keep_only_reading(error)
                                   : identity_drop_privileges(error));
    TRY(confine(SOURCES, "", error));
    TRY(build_volume(jail, error));
    Disk *disk = &jail->spec.disk;
    const int kept[] = {served, disk->stale, disk->scratch};
    close_all_but(kept, COUNT(kept));
    disk->sources = open(SOURCES, O_PATH | O_CLOEXEC);
    (jail->spec.monitor.monitor->takes_paths ? disk_serve_file : disk_serve_nbd)(disk, served);
    _exit(0);
}

/* Sets `*init` to the id of the jail's PID 1 once there is one, even if it then fails. */
static int launch(Jail *jail, pid_t *init, Error *error) {
    const CgroupFds *cgroup_fds = jail->spec.cgroup_fds ?: &(const CgroupFds){.dir = -1};
    TRY(plan_layout(jail, error));
    const IdRange *range = jail->guest->writable_root ? &jail->guest->ids : NULL;
    TRY(range ? identity_of_range(range, &jail->identity, error)
              : identity_choose(&jail->identity, error));
    if (jail->identity.by_root)
        TRY(open_trees(jail, error));
    for (size_t i = 0; i < cgroup_fds->task_count; i++)
        if (write(cgroup_fds->tasks[i], "0", 1) != 1)
            return fail_errno(error, "cannot enter the sandbox's cgroup");
    int mapped[2];
    if (pipe2(mapped, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    pid_t pid = namespaces_fork(cgroup_fds->dir, error);
    TRY(pid);
    if (pid == 0) {
        close(mapped[1]);
        return run_init(jail, mapped[0], error);
    }
    *init = pid;
    TRY(range ? id_range_map(range, pid, error)
              : identity_map(&jail->identity, pid, SANDBOX_UID, SANDBOX_UID, error));
    return write(mapped[1], "", 1) == 1 ? 0 : fail_errno(error, "cannot wake the monitor's jail");
}

int jail_start(const JailSpec *spec, pid_t *pid, Error *error) {
    int reports[2];
    if (pipe2(reports, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    cleanup_close int reader = reports[0];
    pid_t launcher = fork();
    if (launcher == 0) {
        close(reader);
        sigset_t none;
        sigemptyset(&none);
        signal(SIGTERM, SIG_DFL);
        sigprocmask(SIG_SETMASK, &none, NULL);
        Jail jail = {*spec, spec->layout ?: &(const Layout){0}, .reports = reports[1]};
        Error why;
        pid_t init = 0;
        int result = launch(&jail, &init, &why);
        leave(&jail, init, result < 0 ? &why : &(Error){0});
    }
    close_fd(&reports[1]);
    if (launcher < 0)
        return fail_errno(error, "cannot start the monitor");

    Error first = {0};
    for (LaunchReport report; read_exactly(reader, &report, sizeof report) == 0;) {
        *pid = report.pid ?: *pid;
        first = first.code ? first : report.error;
    }
    waitpid(launcher, NULL, 0);
    if (first.code) {
        *error = first;
        return -first.code;
    }
    return *pid ? 0 : fail(error, EIO, "the monitor's launcher was killed");
}
