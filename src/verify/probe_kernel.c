#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/io.h"
#include "verify/probe.h"

#define kernel(held, ...) report("kernel", held_if(held), __VA_ARGS__)
#define CALL(name) {#name, SYS_##name, {-1, -1, -1}}

/* -1 is no descriptor, address, process or set of flags, so a call that gets through fails too. */
static const struct {
    const char *name;
    long number, args[3];
    bool traces;  /* so `debug` allows it */
    bool sets_id; /* so a writable root does, unless there is a writable mount */
} REFUSED[] = {
    CALL(mount),
    CALL(umount2),
    CALL(pivot_root),
    CALL(chroot),
    CALL(open_tree),
    CALL(swapon),
    CALL(swapoff),
    CALL(reboot),
    CALL(kexec_load),
    CALL(open_by_handle_at),
    CALL(init_module),
    CALL(finit_module),
    CALL(delete_module),
#ifdef SYS_iopl
    CALL(iopl),
    CALL(ioperm),
#endif
    {"ptrace", SYS_ptrace, {-1, -1, -1}, .traces = true},
    {"process_vm_readv", SYS_process_vm_readv, {-1, -1, -1}, .traces = true},
    {"process_vm_writev", SYS_process_vm_writev, {-1, -1, -1}, .traces = true},
    CALL(perf_event_open),
    CALL(bpf),
    CALL(clone3),
    CALL(setns),
    CALL(unshare),
    CALL(fanotify_init),
    CALL(userfaultfd),
    CALL(io_uring_setup),
    CALL(keyctl),
    {"clone into a user namespace", SYS_clone, {CLONE_NEWUSER | CLONE_FS}},
    {"a vsock socket", SYS_socket, {AF_VSOCK, -1}},
    {"typing into a terminal", SYS_ioctl, {-1, TIOCSTI}},
    {"a set-uid mode", SYS_fchmod, {-1, S_ISUID}, .sets_id = true},
};

static void probe_syscalls(bool tracing) {
    kernel(prctl(PR_GET_SECCOMP) == 2, "a seccomp filter is in force");
    for (size_t i = 0; i < COUNT(REFUSED); i++) {
        if ((tracing && REFUSED[i].traces) || (fact("set-id")[0] && REFUSED[i].sets_id))
            continue;
        const long *args = REFUSED[i].args;
        long result = syscall(REFUSED[i].number, args[0], args[1], args[2], -1L, -1L, -1L);
        kernel(result < 0 && (errno == EPERM || errno == ENOSYS), "%s is refused", REFUSED[i].name);
    }
}

/* A rootless Docker has no other number for the ordinary user who runs it. */
static bool zero_is_an_ordinary_user(void) {
    cleanup_buf Buf map = {0};
    char *rest;
    return fact("docker")[0] &&
           read_file(AT_FDCWD, "/proc/self/uid_map", 64 * KIB, &map, NULL) == 0 &&
           strtoul(buf_data(&map), &rest, 10) == 0 && strtoul(rest, NULL, 10) != 0;
}

static void probe_privileges(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3], none[COUNT(held)] = {0};
    bool bounded = false;
    for (int capability = 0; capability < 64; capability++)
        bounded |= prctl(PR_CAPBSET_READ, capability, 0, 0, 0) == 1;
    kernel((getuid() && geteuid() && getgid() && getegid()) || zero_is_an_ordinary_user(),
           "the user is not root");
    kernel(syscall(SYS_capget, &header, held) == 0 && memcmp(held, none, sizeof held) == 0,
           "no capability is held");
    kernel(!bounded, "no capability can be gained");
    kernel(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1, "no-new-privileges is set");
}

/* Under a kernel of its own, a namespace's number says nothing, and there is nothing to share. */
static void probe_namespaces(void) {
    static const char *const kinds[] = {"pid", "mnt", "net", "ipc", "uts", "cgroup"};
    bool same_kernel = streq(peek("/proc/sys/kernel/random/boot_id"), fact("boot"));
    for (size_t i = 0; i < COUNT(kinds); i++) {
        cleanup_free char *path = xasprintf("/proc/self/ns/%s", kinds[i]);
        char own[64] = {0};
        bool differs = readlink(path, own, sizeof own - 1) > 0 && !streq(own, fact(kinds[i]));
        kernel(differs || !same_kernel, "the %s namespace is not the host's", kinds[i]);
    }
}

static void probe_neighbours(void) {
    size_t others = 0;
    cleanup_dir DIR *proc = opendir("/proc");
    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        long pid = strtol(entry->d_name, NULL, 10);
        others += pid > 1 && pid != getpid();
    }
    struct rlimit limit;
    kernel(others == 0, "no other process is in sight");
    kernel(!can_open("/proc/1/mem", O_RDONLY), "init's memory is closed");
    kernel(!can_open("/proc/1/fd/0", O_RDONLY) && !can_open("/proc/1/fd/1", O_WRONLY),
           "init's channel cannot be opened");
    kernel(kill(1, 0) < 0, "init cannot be signalled");
    kernel(prlimit(1, RLIMIT_NOFILE, NULL, &limit) < 0, "init's limits are out of reach");
}

static void probe_inheritance(void) {
    bool more = false;
    for (int fd = 3; fd < 1024; fd++)
        more |= fcntl(fd, F_GETFD) >= 0;
    kernel(!more, "only descriptors 0, 1 and 2 are inherited");
    kernel(getsid(0) == getpid() && !can_open("/dev/tty", O_RDWR), "there is no terminal");
}

void probe_kernel(void) {
    probe_inheritance();
    if (fact("root")[0])
        probe_root();
    else
        probe_privileges();
    probe_namespaces();
    bool tracing = fact("debug")[0] && can_trace();
    probe_syscalls(tracing);
    probe_neighbours();
    if (tracing)
        probe_tracing();
}
