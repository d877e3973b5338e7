/* The machine starts on a RAM disk that holds only this program and some modules. Once the host has
 * said what it is to be (see wire/boot.h), it builds the same root as a native sandbox, by the same
 * steps. Having the kernel to itself, it needs namespaces only for a writable root. */
#include "guest/vm.h"

#include <glob.h>
#include <linux/blkpg.h>
#include <linux/random.h>
#include <linux/securebits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
/* After sys/socket.h, without which the older ones do not compile. */
#include <linux/vm_sockets.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "confine/disk.h"
#include "confine/ids/id_range.h"
#include "confine/ids/root_inside.h"
#include "confine/namespaces.h"
#include "confine/rootfs.h"
#include "wire/boot.h"
#include "wire/places.h"

#define BOOT_MAX (16 * MIB)
#define POLL_US 1000
#define CONNECT_TIMEOUT_S 3600 /* the host bounds the wait, and accepts only once */
#define OPEN_FILES_MAX 1048576
#define DISK "/dev/vda"
#define GROUP "/cgroup/code"
#define SHARE "/share"

static int memory_events = -1, pids_events = -1;
static bool on_vsock;

static int mount_at(const char *path, const char *source, const char *type, unsigned long flags,
                    Error *error) {
    if ((mkdir(path, 0755) < 0 && errno != EEXIST) || mount(source, path, type, flags, NULL) < 0)
        return fail_errno(error, "the guest cannot mount %s", type);
    return 0;
}

static int load_modules(int initrd, const char *folder, const char *what, Error *error) {
    struct dirent **names;
    int count = scandirat(initrd, folder, &names, NULL, alphasort), result = 0;
    if (count < 0)
        return fail(error, ENOENT, "the guest's kernel has no %s", what);
    for (int i = 0; i < count; i++) {
        cleanup_free struct dirent *entry = names[i];
        cleanup_free char *path = path_join(folder, entry->d_name);
        if (entry->d_name[0] == '.' || result < 0)
            continue;
        cleanup_close int fd = openat(initrd, path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST))
            result = fail_errno(error, "the guest cannot load %s", path);
    }
    free(names);
    return result;
}

/* The first root cannot be pivoted away from, so it is covered with one that can. */
static int leave_initrd(Error *error) {
    TRY(mount_at("/next", "next", "tmpfs", 0, error));
    if (chdir("/next") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return fail_errno(error, "the guest cannot leave its RAM disk");
    TRY(mount_at("/dev", "dev", "devtmpfs", 0, error));
    TRY(mount_at("/proc", "proc", "proc", 0, error));
    return mount_at("/cgroup", "cgroup", "cgroup2", 0, error);
}

static int connect_port(unsigned number, Error *error) {
    struct sockaddr_vm host = {AF_VSOCK, .svm_port = number, .svm_cid = VMADDR_CID_HOST};
    for (;; usleep(POLL_US)) {
        cleanup_close int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT,
                                 &(struct timeval){CONNECT_TIMEOUT_S}, sizeof(struct timeval)) < 0)
            return fail_errno(error, "the guest cannot use vsock");
        if (connect(fd, (struct sockaddr *)&host, sizeof host) == 0)
            return take_fd(&fd);
    }
}

/* A port's node appears a moment after its driver, and gives ENXIO until the driver has listed the
 * port. The host bounds the wait. */
static int open_port(unsigned number, Error *error) {
    if (on_vsock)
        return connect_port(number, error);
    cleanup_free char *pattern = xasprintf("/dev/vport*p%u", number);
    cleanup(globfree) glob_t found = {0};
    while (glob(pattern, 0, NULL, &found) != 0)
        usleep(POLL_US);
    int fd;
    while ((fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC)) < 0 && errno == ENXIO)
        usleep(POLL_US);
    return fd < 0 ? fail_errno(error, "the guest cannot open %s", found.gl_pathv[0]) : fd;
}

static int await_boot(int *port, Boot *boot, Error *error) {
    for (;;) {
        cleanup_buf Buf packet = {0};
        int result = packet_receive(*port, BOOT_MAX, &packet);
        if (result < 0 && on_vsock) { /* this machine was restored from a snapshot */
            close_fd(port);
            TRY(*port = connect_port(PORT_BOOT, error));
            continue;
        }
        if (result == -EPIPE) { /* the driver has not heard yet that the host's end is open */
            usleep(POLL_US);
            continue;
        }
        if (result < 0)
            return fail(error, -result, "the guest cannot read its boot port");
        if (buf_size(&packet) > 0) {
            Reader reader = reader_of(buf_data(&packet), buf_size(&packet));
            get_boot(&reader, boot);
            return reader_done(&reader) ? 0 : fail(error, EPROTO, "the boot packet is malformed");
        }
        packet_send(*port, &packet);
    }
}

/* Copies of one snapshot would otherwise draw the same random numbers and keep the snapshot's
 * time. */
static int refresh(const Boot *boot, Error *error) {
    struct {
        int bits, size;
        uint8_t bytes[sizeof boot->entropy];
    } seed = {8 * sizeof seed.bytes, sizeof seed.bytes};
    memcpy(seed.bytes, boot->entropy, sizeof seed.bytes);
    cleanup_close int random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (random < 0 || ioctl(random, RNDADDENTROPY, &seed) < 0 || ioctl(random, RNDRESEEDCRNG) < 0)
        return fail_errno(error, "the guest cannot seed its random numbers");
    explicit_bzero(&seed, sizeof seed);
    struct timespec now = {(time_t)(boot->unix_ns / 1000000000),
                           (long)(boot->unix_ns % 1000000000)};
    if (clock_settime(CLOCK_REALTIME, &now) < 0)
        return fail_errno(error, "the guest cannot set its clock");
    return 0;
}

/* The host's limits bound the whole machine. A cgroup inside leaves the guest's kernel room, and
 * shows which limit was hit. */
static int enter_cgroup(const Boot *boot, Error *error) {
    /* Or the kernel would refuse address space beyond its own RAM, which on the host is free. */
    TRY(write_setting(AT_FDCWD, "/proc/sys/vm/overcommit_memory", error, "1"));
    /* For huge pages' sake the kernel would hold back 5%, which is part of the code's memory. */
    TRY(write_setting(AT_FDCWD, "/proc/sys/vm/min_free_kbytes", error, "4096"));
    TRY(write_setting(AT_FDCWD, "/cgroup/cgroup.subtree_control", error, "+memory +pids"));
    TRY(make_dirs(GROUP, 0755, error));
    TRY(write_setting(AT_FDCWD, GROUP "/memory.max", error, "%llu",
                      (unsigned long long)boot->memory_bytes));
    TRY(write_setting(AT_FDCWD, GROUP "/pids.max", error, "%llu",
                      (unsigned long long)boot->processes + boot->layout.writable_root));
    TRY(write_setting(AT_FDCWD, GROUP "/cgroup.procs", error, "0"));
    /* So that /proc/self/cgroup leads to the top of the sandbox's /sys/fs/cgroup. */
    if (unshare(CLONE_NEWCGROUP) < 0)
        return fail_errno(error, "the guest cannot create a cgroup namespace");
    memory_events = open(GROUP "/memory.events", O_RDONLY | O_CLOEXEC);
    pids_events = open(GROUP "/pids.events", O_RDONLY | O_CLOEXEC);
    /* The kernel's default for RLIMIT_NPROC follows the machine's memory, which is small. */
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES_MAX, OPEN_FILES_MAX}) < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0)
        return fail_errno(error, "the guest cannot set resource limits");
    return 0;
}

/* Gives the path of its device. */
static int add_partition(unsigned volume, char **out, Error *error) {
    struct blkpg_partition part = {.start = (long long)(volume * VOLUME_BYTES),
                                   .length = VOLUME_BYTES,
                                   .pno = (int)volume + 1};
    struct blkpg_ioctl_arg add = {.op = BLKPG_ADD_PARTITION, .datalen = sizeof part, .data = &part};
    cleanup_close int disk = open(DISK, O_RDONLY | O_CLOEXEC);
    if (disk < 0 || ioctl(disk, BLKPG, &add) < 0)
        return fail_errno(error, "the guest cannot use its disk");
    *out = xasprintf(DISK "%d", part.pno);
    return 0;
}

static int open_folder(const char *path, Error *error) {
    int fd = open(path, O_PATH | O_CLOEXEC);
    return fd < 0 ? fail_errno(error, "the guest cannot open %s", path) : fd;
}

/* This and the share are mounted on first use. */
static int open_volume(unsigned volume, Error *error) {
    cleanup_free char *path = xasprintf("/%u", volume), *device = NULL;
    if (access(path, F_OK) < 0) {
        TRY(add_partition(volume, &device, error));
        TRY(mount_at(path, device, "erofs", MS_RDONLY, error));
    }
    return open_folder(path, error);
}

static int open_share(int initrd, Error *error) {
    if (access(SHARE, F_OK) < 0) {
        TRY(load_modules(initrd, SHARE_MODULES, "virtiofs, which writable mounts need", error));
        TRY(mount_at(SHARE, SHARE_TAG, "virtiofs", 0, error));
    }
    return open_folder(SHARE, error);
}

static int open_scratch(int initrd, unsigned owner, Error *error) {
    cleanup_free char *device = NULL;
    TRY(load_modules(initrd, DISK_MODULES, "ext4, which disk storage needs", error));
    TRY(add_partition(VOLUME_SCRATCH, &device, error));
    return disk_open(device, &(Identity){owner, owner, .by_root = true}, error);
}

static int open_tree_of(int initrd, const LayoutMount *mount, size_t number, Tree *tree,
                        Error *error) {
    cleanup_close int store = mount->flags & MOUNT_WRITABLE ? open_share(initrd, error)
                                                            : open_volume(volume_of(mount), error);
    TRY(store);
    cleanup_free char *name = entry_name(mount, number);
    cleanup_close int source = openat(store, name, O_PATH | O_CLOEXEC);
    if (source < 0 && errno == ENOENT && (mount->flags & MOUNT_SYSTEM))
        return 0;
    if (source < 0)
        return fail_errno(error, "the guest cannot find %s", mount->source);
    return tree->fd =
               tree_copy(source, mount->flags & MOUNT_WRITABLE ? 0 : MOUNT_ATTR_RDONLY, error);
}

/* In a user namespace without a uid 0, capabilities outlast the change of uid by themselves. */
static int become_user(Handover *out, Error *error) {
    out->oom_score = open_oom_score();
    TRY(namespaces_set_up_network(error));
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return fail_errno(error, "the guest cannot keep its capabilities");
    TRY(identity_assume(SANDBOX_UID, error));
    if (prctl(PR_SET_SECUREBITS, 0) < 0)
        return fail_errno(error, "the guest cannot reset its security bits");
    return 0;
}

/* The machine's first process has no more to do once the sandbox has a PID 1 of its own. */
static int outlive(pid_t init, const IdRange *ids, int mapped, Error *error) {
    TRY(id_range_map(ids, init, error));
    if (write(mapped, "", 1) != 1)
        return fail_errno(error, "the guest cannot wake the sandbox");
    close_range(STDERR_FILENO + 1, ~0U, 0);
    waitpid(init, NULL, 0);
    _exit(0);
}

/* The code's root must not be this kernel's, so it gets the namespaces of a native sandbox. */
static int become_root(int initrd, Layout *layout, Trees *trees, Handover *out, Error *error) {
    TRY(load_modules(initrd, ROOT_MODULES, "overlayfs, which a writable root needs", error));
    cleanup_close int volume = open_volume(VOLUME_REST, error);
    TRY(volume);
    IdSource source = layout->ids.source == IDS_SINGLE ? IDS_SINGLE : IDS_SPARE;
    layout->ids =
        (IdRange){source, GUEST_ROOT_ID, GUEST_ROOT_ID + 1, GUEST_ROOT_ID, GUEST_ROOT_ID + 1};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "the guest cannot make a pipe");
    cleanup_close int mapped = ends[0], mapping = ends[1];
    pid_t init = namespaces_fork_child(error);
    if (init != 0)
        return init < 0 ? init : outlive(init, &layout->ids, mapping, error);

    out->oom_score = open_oom_score();
    if (read(mapped, &(char){0}, 1) != 1)
        _exit(1);
    TRY(namespaces_set_up(error));
    cleanup_strv Strv image = {0};
    strv_addf(&image, "/%d/" ROOT_ENTRY, VOLUME_REST);
    TRY(layers_open(&image, &trees->layers, error));
    TRY(id_range_become_root(&layout->ids, error));
    return out->proc = root_inside_open_proc(error);
}

static int build_sandbox(int initrd, Boot *boot, Handover *out, Error *error) {
    Layout *layout = &boot->layout;
    TRY(refresh(boot, error));
    cleanup(trees_close) Trees trees = {xcalloc(layout->mount_count, sizeof(Tree))};
    for (size_t i = 0; i < layout->mount_count; i++) {
        trees.items[trees.count++] = (Tree){.fd = -1, .changes = -1};
        TRY(open_tree_of(initrd, &layout->mounts[i], i, &trees.items[i], error));
    }
    cleanup_close int disk = -1;
    if (layout->disk_bytes)
        TRY(trees.disk = disk =
                open_scratch(initrd, layout->writable_root ? GUEST_ROOT_ID : SANDBOX_UID, error));
    cleanup_close int channel = open_port(PORT_CHANNEL, error);
    TRY(channel);
    if (dup2(channel, STDIN_FILENO) < 0 || dup2(channel, STDOUT_FILENO) < 0)
        return fail_errno(error, "the guest cannot take up its channel");
    TRY(enter_cgroup(boot, error));
    TRY(layout->writable_root ? become_root(initrd, layout, &trees, out, error)
                              : become_user(out, error));
    return rootfs_enter(layout, &trees, error);
}

/* With no console, the kernel leaves these closed, and the next files opened would take them. */
static void hold_standard_descriptors(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/init", O_RDONLY);
}

int vm_enter(Handover *out, Error *error) {
    if (getpid() != 1 || access("/proc/self", F_OK) == 0)
        return fail(error, EINVAL, "this mode is for the first process of a virtual machine");
    hold_standard_descriptors();
    cleanup_close int initrd = open("/", O_PATH | O_CLOEXEC);
    on_vsock = access("/" VSOCK_MARK, F_OK) == 0;
    TRY(leave_initrd(error));
    TRY(load_modules(initrd, BOOT_MODULES, "drivers", error));
    cleanup_close int port = open_port(PORT_BOOT, error);
    TRY(port);

    Boot boot = {0};
    int result = await_boot(&port, &boot, error);
    if (result == 0)
        result = build_sandbox(initrd, &boot, out, error);
    layout_clear(&boot.layout);
    cleanup_buf Buf answer = {0};
    if (result < 0) {
        put_u8(&answer, (uint8_t)error->code);
        put_string(&answer, error->message);
    }
    packet_send(port, &answer);
    /* Our end would be the machine's, perhaps before the answer had left it. The host ends both. */
    if (result < 0)
        packet_receive(port, 0, &answer);
    return result;
}

static uint64_t read_count(int fd, const char *key) {
    char text[256] = {0};
    const char *at = fd >= 0 && pread(fd, text, sizeof text - 1, 0) > 0 ? strstr(text, key) : NULL;
    return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

LimitCounts vm_limit_counts(void) {
    return (LimitCounts){read_count(memory_events, "oom_kill "), read_count(pids_events, "max ")};
}
