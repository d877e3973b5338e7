/* The jail is built by the steps of a native sandbox: its own namespaces, a user without
 * privileges, and a read-only root with /usr and the guest's mounts. Its PID 1 serves the guest's
 * disk. The monitor and virtiofsd are its children, and Landlock shows each of the three only what
 * it needs. All end when PID 1 does, which is when the monitor hangs up on the disk.
 *
 * As in confine/launch/launcher.c, a short-lived launcher does what needs the caller's rights. */
#include "backend/microvm/jail.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "backend/microvm/share.h"
#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "confine/landlock.h"
#include "confine/namespaces.h"
#include "confine/rootfs.h"
#include "confine/seccomp/filter.h"
#include "wire/launch.h"
#include "wire/places.h"

#define BOOT_FILES "/boot"
#define SOURCES "/sources"
#define SHARE "/share"
#define MONITOR_MAY_READ "/usr /etc " BOOT_FILES " /dev/urandom"
#define MONITOR_MAY_WRITE "/dev/null " KVM_DEVICE

static const char *const USR_LINKS[] = {"bin", "lib", "lib64"};

typedef struct Jail {
    JailSpec spec;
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
    const Layout *guest = jail->spec.layout ?: &(const Layout){0};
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
    layout_add_mount(layout, jail->spec.monitor.kernel, BOOT_FILES "/kernel", MOUNT_SYSTEM);
    layout_add_mount(layout, jail->spec.monitor.initrd, BOOT_FILES "/initrd", MOUNT_SYSTEM);
    if (jail->spec.monitor.kvm)
        layout_add_mount(layout, KVM_DEVICE, KVM_DEVICE, MOUNT_SYSTEM);
    for (size_t i = 0; i < guest->mount_count; i++) {
        const LayoutMount *mount = &guest->mounts[i];
        bool writable = mount->flags & MOUNT_WRITABLE;
        cleanup_free char *name = entry_name(mount, i);
        cleanup_free char *target = path_join(writable ? SHARE : SOURCES, name);
        layout_add_mount(layout, mount->source, target, mount->flags);
        if (writable && !jail->share_server)
            TRY(share_find_server(&jail->share_server, error));
    }
    return 0;
}

/* Root's jail runs as a user who may not open the host's /dev/kvm, so it gets a device node of its
 * own, which nothing outside can see. */
static int make_own_kvm_node(Error *error) {
    struct stat node;
    if (stat(KVM_DEVICE, &node) < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("kvm", "/dev", "tmpfs", MS_NOSUID | MS_NOEXEC, "size=4k") < 0 ||
        mknod(KVM_DEVICE, S_IFCHR, node.st_rdev) < 0 || chmod(KVM_DEVICE, 0666) < 0)
        return fail_errno(error, "cannot give the monitor " KVM_DEVICE);
    int tree = open_tree(AT_FDCWD, KVM_DEVICE, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0 || umount2("/dev", MNT_DETACH) < 0)
        return fail_errno(error, "cannot give the monitor " KVM_DEVICE);
    return tree;
}

static int open_kvm(const Jail *jail, Error *error) {
    if (jail->identity.by_root)
        return make_own_kvm_node(error);
    int tree = open_tree(AT_FDCWD, KVM_DEVICE, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return tree < 0 ? fail_errno(error, "cannot give the monitor " KVM_DEVICE) : tree;
}

static int open_trees(Jail *jail, Error *error) {
    TRY(trees_open(&jail->layout, &jail->identity, &jail->trees, error));
    /* Those are all nodev. */
    for (size_t i = 0; i < jail->trees.count; i++)
        if (streq(jail->layout.mounts[i].target, KVM_DEVICE)) {
            close_fd(&jail->trees.items[i].fd);
            TRY(jail->trees.items[i].fd = open_kvm(jail, error));
        }
    return 0;
}

/* Nobody listens for refused calls, so they fail with ENOSYS. */
static int confine(const char *may_read, const char *may_write, Error *error) {
    cleanup_strv Strv readable = {0}, writable = {0};
    strv_split(&readable, may_read, " ");
    strv_split(&writable, may_write, " ");
    TRY(identity_drop_privileges(error));
    TRY(landlock_apply(&(LandlockRules){NULL, &readable, &writable, &readable}, error));
    cleanup_close int listener = -1;
    return syscall_filter_apply(&listener, error);
}

static int become_monitor(MonitorSetup *setup, Error *error) {
    setup->kernel = BOOT_FILES "/kernel";
    setup->initrd = BOOT_FILES "/initrd";
    cleanup_strv Strv argv = {0};
    monitor_arguments(setup, &argv);
    const int kept[] = {setup->channel, setup->boot, setup->disk, setup->control, setup->share};
    for (size_t i = 0; i < COUNT(kept); i++)
        if (kept[i] >= 0 && fcntl(kept[i], F_SETFD, 0) < 0)
            return fail_errno(error, "cannot pass a descriptor to the monitor");
    TRY(confine(MONITOR_MAY_READ, MONITOR_MAY_WRITE, error));
    execve(setup->program, argv.items, (char *[]){NULL});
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

/* Returns our end of the disk. */
static int start_monitor(Jail *jail, Error *error) {
    int disk[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, disk) < 0)
        return fail_errno(error, "cannot make a socket for the guest's disk");
    jail->spec.monitor.disk = disk[1];
    pid_t pid = fork();
    if (pid == 0) {
        become_monitor(&jail->spec.monitor, error);
        leave(jail, 0, error);
    }
    return pid < 0 ? fail_errno(error, "cannot start the monitor") : disk[0];
}

static int build_volume(Jail *jail, Error *error) {
    const Layout *guest = jail->spec.layout ?: &(const Layout){0};
    cleanup_strv Strv sources = {0};
    for (size_t i = 0; i < guest->mount_count; i++) {
        const LayoutMount *mount = &guest->mounts[i];
        cleanup_free char *name = entry_name(mount, i);
        if (!(mount->flags & MOUNT_WRITABLE) && volume_of(mount) == VOLUME_REST)
            strv_addf(&sources, "%s=" SOURCES "/%s", name, name);
    }
    cleanup_close int file = memory_file("volume", "", 0, error);
    TRY(file);
    TRY(volume_build(&sources, false, file, error));
    return volume_open(file, &jail->spec.disk.volumes[VOLUME_REST], error);
}

/* Leaves the standard three, the disk's socket and its eventfd. */
static void close_all_but(int first, int second) {
    unsigned low = (unsigned)MIN(first, second), high = (unsigned)MAX(first, second);
    close_range(STDERR_FILENO + 1, low - 1, 0);
    close_range(low + 1, high - 1, 0);
    close_range(high + 1, ~0U, 0);
}

static int enter_jail(Jail *jail, int mapped, Error *error) {
    if (!jail->identity.by_root)
        TRY(open_trees(jail, error));
    TRY(namespaces_set_up(error));
    /* If the byte does not come, the launcher has said why. */
    if (read(mapped, &(char){0}, 1) != 1)
        _exit(1);
    TRY(identity_assume(SANDBOX_UID, error));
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
    int socket = start_monitor(jail, error);
    TRY(socket);
    TRY(confine(SOURCES, "", error));
    TRY(build_volume(jail, error));
    Disk *disk = &jail->spec.disk;
    close_all_but(socket, disk->stale);
    disk->sources = open(SOURCES, O_PATH | O_CLOEXEC);
    disk_serve(disk, socket);
    _exit(0);
}

/* Sets `*init` to the id of the jail's PID 1 once there is one, even if it then fails. */
static int launch(Jail *jail, pid_t *init, Error *error) {
    const CgroupFds *cgroup_fds = jail->spec.cgroup_fds ?: &(const CgroupFds){.dir = -1};
    TRY(plan_layout(jail, error));
    TRY(identity_choose(&jail->identity, error));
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
    TRY(identity_map(&jail->identity, pid, SANDBOX_UID, SANDBOX_UID, error));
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
        Jail jail = {.spec = *spec, .reports = reports[1]};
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
