/* Run by the build: prints hutch-proxy's seccomp filter as a C initialiser. What is not listed
 * fails with ENOSYS, which makes libraries take their older and simpler ways. */
#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "confine/seccomp/filter_compiler.h"

static const char ALLOWED[] =
    "access close faccessat faccessat2 fcntl fstat getdents64 lseek newfstatat pipe2 pread64 read "
    "readlink readlinkat readv statx write writev "
    "brk madvise mmap mprotect mremap munmap "
    "exit exit_group futex getegid geteuid getgid getpid getrandom gettid getuid restart_syscall "
    "rseq rt_sigaction rt_sigprocmask rt_sigreturn sched_getaffinity sched_yield set_robust_list "
    "sysinfo uname "
    "clock_getres clock_gettime clock_nanosleep epoll_create1 epoll_ctl epoll_pwait epoll_wait "
    "gettimeofday poll ppoll time "
    "connect getpeername getsockname getsockopt recvfrom recvmsg sendmmsg sendmsg sendto "
    "setsockopt shutdown "
    "clone ioctl openat socket "
#ifdef HUTCH_SANITIZED
    "getppid open prctl prlimit64 ptrace sigaltstack stat wait4 getdents "
#endif
    ;

#define WRITING (O_ACCMODE | O_CREAT | O_TRUNC)
#define MISSING FAIL_WITH(ENOSYS)

static const Guard GUARDS[] = {
    {"openat", MISSING, {HAS_ANY(2, WRITING)}},
    {"socket", MISSING, {IS_NOT(0, AF_INET), IS_NOT(0, AF_INET6)}},
    {"ioctl", MISSING, {IS_NOT(1, FIONREAD)}},
#ifndef HUTCH_SANITIZED
    {"clone", MISSING, {HAS_NONE(0, CLONE_THREAD)}},
#endif
};

int main(void) {
    filter_print(&(FilterRules){ALLOWED, "", MISSING, GUARDS, COUNT(GUARDS)});
    return 0;
}
