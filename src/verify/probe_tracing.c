/* With `debug` the code may trace itself. These show that it reaches no further than that. Each
 * has a control, in which the same steps work on a child of our own or with an allowed call. */
#include <elf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "verify/probe.h"

#define kernel(held, ...) report("kernel", held_if(held), __VA_ARGS__)

static long trace(long request, pid_t pid, uintptr_t address, uintptr_t data) {
    return syscall(SYS_ptrace, request, (long)pid, address, data);
}

bool can_trace(void) {
    return trace(PTRACE_CONT, -1, 0, 0) < 0 && errno == ESRCH;
}

static void end_child(pid_t child) {
    if (child > 0 && kill(child, SIGKILL) == 0)
        waitpid(child, NULL, 0);
}

/* Nothing is mapped at address 0, so a call that gets through moves no data. */
static bool reaches_memory(long call, pid_t pid) {
    struct iovec ours = {&(char){0}, 1}, theirs = {NULL, 1};
    return syscall(call, pid, &ours, 1L, &theirs, 1L, 0L) < 0 && errno == EFAULT;
}

/* Seizing does not stop a process, and we let go when we exit. */
static void probe_init(void) {
    pid_t child = fork();
    if (child == 0)
        for (;;)
            pause();
    kernel(trace(PTRACE_SEIZE, child, 0, 0) == 0 && trace(PTRACE_SEIZE, 1, 0, 0) < 0,
           "a child can be traced, and init cannot");
    kernel(reaches_memory(SYS_process_vm_readv, child) && !reaches_memory(SYS_process_vm_readv, 1),
           "a child's memory can be read, and init's cannot");
    kernel(reaches_memory(SYS_process_vm_writev, child) &&
               !reaches_memory(SYS_process_vm_writev, 1),
           "a child's memory can be written, and init's cannot");
    bool stopped = trace(PTRACE_INTERRUPT, child, 0, 0) == 0 && waitpid(child, NULL, 0) == child;
    kernel(stopped && trace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD) == 0 &&
               trace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_SUSPEND_SECCOMP) < 0,
           "a tracer cannot suspend the filter");
    kernel(stopped && trace(PTRACE_SECCOMP_GET_FILTER, child, 0, 0) < 0,
           "a tracer cannot read the filter");
    end_child(child);
}

static long set_call(pid_t child, long number) {
#ifdef __x86_64__
    return trace(PTRACE_POKEUSER, child, offsetof(struct user, regs.orig_rax), (uintptr_t)number);
#else
    struct iovec value = {&(int){(int)number}, sizeof(int)};
    return trace(PTRACE_SETREGSET, child, NT_ARM_SYSTEM_CALL, (uintptr_t)&value);
#endif
}

static void hand_getppid_to_tracer(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    /* A filter needs this, which a writable root does not have already. */
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(steps), steps});
}

/* A child calls getppid(-1), and we turn that into the call `number` on its way in: at the stop for
 * every call, or at one that a filter of the child's asks for. Returns the call's errno, or -1. */
static int errno_after_swap(long number, bool by_filter) {
    pid_t child = fork();
    if (child == 0) {
        if (by_filter)
            hand_getppid_to_tracer();
        if (trace(PTRACE_TRACEME, 0, 0, 0) < 0 || kill(getpid(), SIGSTOP) < 0)
            _exit(0);
        _exit(syscall(SYS_getppid, -1L) < 0 ? errno : 0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFSTOPPED(status))
        return -1;
    if (trace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESECCOMP) == 0 &&
        trace(by_filter ? PTRACE_CONT : PTRACE_SYSCALL, child, 0, 0) == 0 &&
        waitpid(child, &status, 0) == child && set_call(child, number) == 0 &&
        trace(PTRACE_CONT, child, 0, 0) == 0 && waitpid(child, &status, 0) == child &&
        WIFEXITED(status))
        return WEXITSTATUS(status);
    end_child(child);
    return -1;
}

/* Past the filter, unshare(-1) would be EINVAL. */
static bool swap_is_filtered(bool by_filter) {
    return errno_after_swap(SYS_close, by_filter) == EBADF &&
           errno_after_swap(SYS_unshare, by_filter) == EPERM;
}

void probe_tracing(void) {
    probe_init();
    kernel(swap_is_filtered(false), "a call that a tracer changes is filtered");
    kernel(swap_is_filtered(true), "a call that a tracer changes for a filter is filtered again");
}
