/* With PTRACE_O_TRACEEXIT a dying process waits for its tracer, and no signal ends that wait.
 * Processes that traced each other so could never be killed. The filter sends us each call that
 * asks for the option, and we refuse it to a process that is traced itself, so no circle closes. */
#include "guest/tracing.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/io.h"

#define PID_LIMIT (1U << 22)

/* A bit for each process that an admitted call named: the kernel may not have got to it yet. */
static uint8_t named[PID_LIMIT / 8];

/* A number from a thread's status, or -1. */
static long status_of(uint32_t thread, const char *line) {
    cleanup_free char *path = xasprintf("/proc/%u/status", thread);
    cleanup_buf Buf text = {0};
    if (read_file(AT_FDCWD, path, 64 * KIB, &text, NULL) < 0)
        return -1;
    const char *found = strstr(buf_data(&text), line);
    long value = found ? strtol(found + strlen(line), NULL, 10) : -1;
    return value < PID_LIMIT ? value : -1;
}

static bool is_named(long id) {
    return named[id / 8] & 1U << id % 8;
}

static void mark_named(long id) {
    named[id / 8] |= (uint8_t)(1U << id % 8);
}

bool tracing_admits(const struct seccomp_notif *call) {
    if (call->data.nr != SYS_ptrace)
        return false;
    /* A thread takes its process's id when it execs, so both ids count. */
    uint32_t target = (uint32_t)call->data.args[1];
    long tracer = status_of(call->pid, "\nTgid:"), tracee = status_of(target, "\nTgid:");
    if (tracer < 0 || tracee < 0 || is_named(tracer) || is_named(call->pid) ||
        status_of(call->pid, "\nTracerPid:") != 0)
        return false;
    mark_named(tracee);
    mark_named(target);
    return true;
}

bool tracing_release(pid_t pid, int status) {
    if (!WIFSTOPPED(status))
        return false;
    /* The trap that follows an exec is for the tracer, and would kill the child. */
    long signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
    syscall(SYS_ptrace, (long)PTRACE_DETACH, (long)pid, 0L, signal);
    return true;
}
