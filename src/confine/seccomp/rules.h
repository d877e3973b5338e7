/* The syscall policy, as data. make_filter.c compiles it when hutch is built.
 *
 * A call that is ALLOWED is also held against GUARDS. One that is in table.c and on neither
 * list fails with EPERM and is reported. A newer one fails with ENOSYS, as it would on an older
 * kernel. Names that an architecture lacks are passed over. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "confine/seccomp/filter_compiler.h"

static const char ALLOWED[] =
    /* Files */
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl "
    "fdatasync fgetxattr flistxattr flock fremovexattr fsetxattr fstat fstatfs fsync ftruncate "
    "futimesat getcwd getdents getdents64 getxattr inotify_add_watch inotify_init inotify_init1 "
    "inotify_rm_watch ioctl lchown lgetxattr link linkat listxattr llistxattr lremovexattr lseek "
    "lsetxattr lstat memfd_create mkdir mkdirat mknod mknodat newfstatat open openat pipe pipe2 "
    "pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv "
    "removexattr rename renameat renameat2 rmdir sendfile setxattr splice stat statfs statx "
    "symlink symlinkat sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat "
    "utimes write writev "
    /* Memory */
    "brk madvise map_shadow_stack membarrier mincore mlock mlock2 mlockall mmap mprotect mremap "
    "mseal msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    /* Processes and threads */
    "arch_prctl clone execve execveat exit exit_group fork futex futex_requeue futex_wait "
    "futex_waitv futex_wake getcpu getpgid getpgrp getpid getppid getpriority getrlimit getrusage "
    "getsid gettid ioprio_get ioprio_set "
    "personality pidfd_open prctl prlimit64 restart_syscall rseq sched_get_priority_max "
    "sched_get_priority_min sched_getaffinity sched_getattr sched_getparam sched_getscheduler "
    "sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam sched_setscheduler "
    "sched_yield set_robust_list set_tid_address setpgid setpriority setrlimit setsid times vfork "
    "wait4 waitid "
    /* Credentials, which with no capability can only stay as they are */
    "capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid "
    "setgid setgroups setregid setresgid setresuid setreuid setuid "
    /* Confining oneself further */
    "landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp "
    /* Signals */
    "alarm kill pause pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo "
    "rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd signalfd4 "
    "tgkill tkill "
    /* Time and waiting */
    "clock_getres clock_gettime clock_nanosleep epoll_create epoll_create1 epoll_ctl epoll_pwait "
    "epoll_pwait2 epoll_wait eventfd eventfd2 getitimer gettimeofday nanosleep poll ppoll "
    "pselect6 select setitimer time timer_create timer_delete timer_getoverrun timer_gettime "
    "timer_settime timerfd_create timerfd_gettime timerfd_settime "
    /* Sockets */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown socket socketpair "
    /* IPC, within the sandbox's own namespace */
    "mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv "
    "msgsnd semctl semget semop semtimedop shmat shmctl shmdt shmget "
    /* The system */
    "getrandom sysinfo uname";

/* Ordinary programs try these and do without, so they fail with ENOSYS and are not reported.
 * clone3 and openat2 keep their flags in memory, where a filter cannot see them. */
static const char ABSENT[] =
    "cachestat clone3 file_getattr file_setattr get_mempolicy get_robust_list getxattrat io_cancel "
    "io_destroy io_getevents io_pgetevents io_setup io_submit io_uring_enter io_uring_register "
    "io_uring_setup listmount listns listxattrat lsm_get_self_attr lsm_list_modules "
    "lsm_set_self_attr mbind memfd_secret name_to_handle_at openat2 removexattrat rseq_slice_yield "
    "set_mempolicy setxattrat statmount sync uprobe uretprobe vmsplice";

#define REPORT SECCOMP_RET_USER_NOTIF
#define NEW_NAMESPACES                                                                             \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)
#define SET_ID (S_ISUID | S_ISGID)
#define CREATES (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
/* A bit of each type above SOCK_RAW. One is SOCK_PACKET, which changes the family to AF_PACKET. */
#define RARE_SOCKET_TYPES 0xc
#define ASK_PERSONALITY UINT32_MAX
/* XFS's requests for space, which the kernel serves on every filesystem but has in no header. */
#define FS_IOC_RESVSP 0x40305828
#define FS_IOC_RESVSP64 0x4030582a
#define FS_IOC_ZERO_RANGE 0x40305839

static const Guard GUARDS[] = {
    /* No nested namespaces: a new user namespace would give every capability back. */
    {"clone", REPORT, {HAS_ANY(0, NEW_NAMESPACES)}},

    /* A later filter's listener would be asked in place of ours, and could let any refused call
     * through. The kernel forbids a second one, with this error, but only while ours is open, and
     * that closes before the code is killed when hutch-init ends. */
    {"seccomp", FAIL_WITH(EBUSY), {HAS_ANY(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)}},

    /* The five values that Docker allows. The others turn off address randomisation, make data
     * executable or map page zero. */
    {"personality",
     REPORT,
     {HAS_ANY(0, ~(uint32_t)(PER_LINUX32 | UNAME26)), IS_NOT(0, ASK_PERSONALITY)}},

    /* These give a file blocks beyond RLIMIT_FSIZE. Many filesystems lack them, so programs cope.
     * Punching a hole takes KEEP_SIZE too, and only frees blocks. */
    {"fallocate",
     FAIL_WITH(EOPNOTSUPP),
     {FIELD(1, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, FALLOC_FL_KEEP_SIZE)}},
    {"fallocate", FAIL_WITH(EOPNOTSUPP), {HAS_ANY(1, FALLOC_FL_INSERT_RANGE)}},
    {"ioctl", FAIL_WITH(EOPNOTSUPP), {IS(1, FS_IOC_RESVSP)}},
    {"ioctl", FAIL_WITH(EOPNOTSUPP), {IS(1, FS_IOC_RESVSP64)}},
    {"ioctl", FAIL_WITH(EOPNOTSUPP), {IS(1, FS_IOC_ZERO_RANGE)}},

    /* No typing into a terminal, and no loading of line disciplines. */
    {"ioctl", REPORT, {IS(1, TIOCSTI)}},
    {"ioctl", REPORT, {IS(1, TIOCLINUX)}},
    {"ioctl", REPORT, {IS(1, TIOCSETD)}},

    /* No set-id files: a writable mount is not nosuid on the host's side. For folders, see
     * guest/refusals.h. */
    {"chmod fchmod creat mknod", REPORT, {HAS_ANY(1, SET_ID)}},
    {"fchmodat fchmodat2 mknodat", REPORT, {HAS_ANY(2, SET_ID)}},
    {"open", REPORT, {HAS_ANY(1, CREATES), HAS_ANY(2, SET_ID)}},
    {"openat", REPORT, {HAS_ANY(2, CREATES), HAS_ANY(3, SET_ID)}},

    /* No devices: older gVisors let anyone make one, and ignore nodev. S_IFBLK has this bit too. */
    {"mknod", REPORT, {HAS_ANY(1, S_IFCHR)}},
    {"mknodat", REPORT, {HAS_ANY(2, S_IFCHR)}},

    /* Only the families Unix (1), IPv4 (2), IPv6 (10) and routing netlink (16). That leaves out
     * vsock, which no network namespace contains. */
    {"socket", REPORT, {IS(0, 3)}},
    {"socket", REPORT, {FIELD(0, ~3U, 4)}},
    {"socket", REPORT, {FIELD(0, ~1U, 8)}},
    {"socket", REPORT, {IS(0, 11)}},
    {"socket", REPORT, {FIELD(0, ~3U, 12)}},
    {"socket", REPORT, {ABOVE(0, AF_NETLINK)}},
    {"socket", REPORT, {IS(0, AF_NETLINK), IS_NOT(2, NETLINK_ROUTE)}},
    {"socketpair", REPORT, {IS_NOT(0, AF_UNIX)}},
    /* And of IP only TCP and UDP, so that no module is loaded for SCTP and the like. The mask
     * covers both versions. Go tries MPTCP on every listen, so these are not reported. */
    {"socket", FAIL_WITH(EPROTONOSUPPORT), {FIELD(0, ~8U, AF_INET), ABOVE(2, IPPROTO_UDP)}},
    {"socket", FAIL_WITH(EPROTONOSUPPORT), {FIELD(0, ~8U, AF_INET), HAS_ANY(1, RARE_SOCKET_TYPES)}},

    /* Moving data between a pipe and a socket or terminal holds the pipe's lock while it waits.
     * hutch and hutch-init would then sleep on their ends of it, past any timeout or SIGKILL. Only
     * files take an offset, and EINVAL is what makes programs fall back to read and write. */
    {"splice", FAIL_WITH(EINVAL), {IS_NULL(1), IS_NULL(3)}},
    {"sendfile", FAIL_WITH(EINVAL), {IS_NULL(2)}},

    /* At a limit of 0 a crash would start the host's core handler; see confine/restrict.c. Programs
     * that ask for no core dumps must not fail, and get none anyway. */
    {"setrlimit", FAIL_WITH(0), {IS(0, RLIMIT_CORE)}},
    {"prlimit64", FAIL_WITH(0), {IS(1, RLIMIT_CORE), IS_NOT_NULL(2)}},

    /* hutch-init has the code's uid, which would let the code signal it or change its limits. */
    {"kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open prlimit64 sched_setaffinity "
     "sched_setattr sched_setparam sched_setscheduler",
     FAIL_WITH(EPERM),
     {IS(0, 1)}},
};

/* What `debug` allows as well. Its guards come before the others. */
static const char TRACING[] = "process_vm_readv process_vm_writev ptrace";

#define PTRACE_OLD_SETOPTIONS 21

static const Guard TRACING_GUARDS[] = {
    /* A debugger wants the same addresses in each run. */
    {"personality",
     SECCOMP_RET_ALLOW,
     {HAS_NONE(0, ~(uint32_t)(PER_LINUX32 | UNAME26 | ADDR_NO_RANDOMIZE))}},

    /* The kernel refuses all these itself: hutch-init is not dumpable, and reading or suspending a
     * filter takes a capability. The filter holds init's key, so they are refused twice. */
    {"ptrace", FAIL_WITH(EPERM), {IS(1, 1)}},
    {"process_vm_readv process_vm_writev", FAIL_WITH(EPERM), {IS(0, 1)}},
    {"ptrace", FAIL_WITH(EPERM), {IS(0, PTRACE_SECCOMP_GET_FILTER)}},
    {"ptrace", FAIL_WITH(EPERM), {IS(0, PTRACE_SEIZE), HAS_ANY(3, PTRACE_O_SUSPEND_SECCOMP)}},
    {"ptrace", FAIL_WITH(EPERM), {IS(0, PTRACE_SETOPTIONS), HAS_ANY(3, PTRACE_O_SUSPEND_SECCOMP)}},
    /* A second way to set options, which nothing uses. */
    {"ptrace", FAIL_WITH(EIO), {IS(0, PTRACE_OLD_SETOPTIONS)}},

    /* hutch-init decides these; see guest/tracing.c. */
    {"ptrace", REPORT, {IS(0, PTRACE_SEIZE), HAS_ANY(3, PTRACE_O_TRACEEXIT)}},
    {"ptrace", REPORT, {IS(0, PTRACE_SETOPTIONS), HAS_ANY(3, PTRACE_O_TRACEEXIT)}},
};
