/* The machine starts on a RAM disk that holds only this program and some modules. Once the host has
 * said what it is to be (see wire/boot.h), it builds the same root as a native sandbox, by the same
 * steps. It needs no namespaces, having the kernel to itself. */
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
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "confine/namespaces.h"
#include "confine/rootfs.h"
#include "wire/boot.h"
#include "wire/places.h"

#define BOOT_MAX (16 * MIB)
#define POLL_US 1000
#define OPEN_FILES_MAX 1048576
#define DISK "/dev/vda"
#define GROUP "/cgroup/code"

static int memory_events = -1, pids_events = -1;

static int mount_at(const char *path, const char *source, const char *type, unsigned long flags,
                    Error *error) {
    if ((mkdir(path, 0755) < 0 && errno != EEXIST) || mount(source, path, type, flags, NULL) < 0)
        return fail_errno(error, "the guest cannot mount %s", type);
    return 0;
}

static int load_modules(int initrd, const char *folder, Error *error) {
    struct dirent **names;
    int count = scandirat(initrd, folder, &names, NULL, alphasort), result = 0;
    if (count < 0)
        return fail(error, ENOENT,
                    "the guest's kernel has no virtiofs, which writable mounts need");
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

/* A port's node appears a moment after its driver, and gives ENXIO until the driver has listed the
 * port. The host bounds the wait. */
static int open_port(unsigned number, Error *error) {
    cleanup_free char *pattern = xasprintf("/dev/vport*p%u", number);
    cleanup(globfree) glob_t found = {0};
    while (glob(pattern, 0, NULL, &found) != 0)
        usleep(POLL_US);
    int fd;
    while ((fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC)) < 0 && errno == ENXIO)
        usleep(POLL_US);
    return fd < 0 ? fail_errno(error, "the guest cannot open %s", found.gl_pathv[0]) : fd;
}

static int await_boot(int port, Boot *boot, Error *error) {
    for (;;) {
        cleanup_buf Buf packet = {0};
        int result = packet_receive(port, BOOT_MAX, &packet);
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
        packet_send(port, &packet);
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
                      (unsigned long long)boot->processes));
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

static int mount_volume(unsigned volume, const char *path, Error *error) {
    struct blkpg_partition part = {.start = (long long)(volume * VOLUME_BYTES),
                                   .length = VOLUME_BYTES,
                                   .pno = (int)volume + 1};
    struct blkpg_ioctl_arg add = {.op = BLKPG_ADD_PARTITION, .datalen = sizeof part, .data = &part};
    cleanup_close int disk = open(DISK, O_RDONLY | O_CLOEXEC);
    if (disk < 0 || ioctl(disk, BLKPG, &add) < 0)
        return fail_errno(error, "the guest cannot use its disk");
    cleanup_free char *device = xasprintf(DISK "%d", part.pno);
    return mount_at(path, device, "erofs", MS_RDONLY, error);
}

/* The folder that has `mount` as an entry, mounted on first use. */
static int open_store(int initrd, const LayoutMount *mount, Error *error) {
    bool writable = mount->flags & MOUNT_WRITABLE;
    cleanup_free char *path = writable ? xstrdup("/share") : xasprintf("/%u", volume_of(mount));
    if (access(path, F_OK) < 0 && writable) {
        TRY(load_modules(initrd, SHARE_MODULES, error));
        TRY(mount_at(path, SHARE_TAG, "virtiofs", 0, error));
    } else if (access(path, F_OK) < 0) {
        TRY(mount_volume(volume_of(mount), path, error));
    }
    int fd = open(path, O_PATH | O_CLOEXEC);
    return fd < 0 ? fail_errno(error, "the guest cannot open %s", path) : fd;
}

static int open_tree_of(int initrd, const LayoutMount *mount, size_t number, Tree *tree,
                        Error *error) {
    cleanup_close int store = open_store(initrd, mount, error);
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
static int become_user(Error *error) {
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return fail_errno(error, "the guest cannot keep its capabilities");
    TRY(identity_assume(SANDBOX_UID, error));
    if (prctl(PR_SET_SECUREBITS, 0) < 0)
        return fail_errno(error, "the guest cannot reset its security bits");
    return 0;
}

static int build_sandbox(int initrd, const Boot *boot, Handover *out, Error *error) {
    const Layout *layout = &boot->layout;
    TRY(refresh(boot, error));
    cleanup(trees_close) Trees trees = {xcalloc(layout->mount_count, sizeof(Tree))};
    for (size_t i = 0; i < layout->mount_count; i++) {
        trees.items[trees.count++] = (Tree){.fd = -1, .changes = -1};
        TRY(open_tree_of(initrd, &layout->mounts[i], i, &trees.items[i], error));
    }
    cleanup_close int channel = open_port(PORT_CHANNEL, error);
    TRY(channel);
    if (dup2(channel, STDIN_FILENO) < 0 || dup2(channel, STDOUT_FILENO) < 0)
        return fail_errno(error, "the guest cannot take up its channel");
    TRY(enter_cgroup(boot, error));
    out->oom_score = open_oom_score();
    TRY(namespaces_set_up_network(error));
    TRY(become_user(error));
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
    TRY(leave_initrd(error));
    TRY(load_modules(initrd, BOOT_MODULES, error));
    cleanup_close int port = open_port(PORT_BOOT, error);
    TRY(port);

    Boot boot = {0};
    int result = await_boot(port, &boot, error);
    if (result == 0)
        result = build_sandbox(initrd, &boot, out, error);
    layout_clear(&boot.layout);
    cleanup_buf Buf answer = {0};
    if (result < 0) {
        put_u8(&answer, (uint8_t)error->code);
        put_string(&answer, error->message);
    }
    packet_send(port, &answer);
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
