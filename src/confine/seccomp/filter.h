/* The seccomp allowlist of confine/seccomp/rules.h. */
#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include "base/error.h"
#include "confine/seccomp/table.h"
#include "wire/messages.h"

struct sock_fprog syscall_filter_program(void);

/* Filters this process and all that it starts. `*listener` reports refused calls, each of which
 * waits for an answer. It is -1 where the kernel or an outer filter allows no
 * listener; the same calls then fail with EPERM unreported. */
int syscall_filter_apply(int *listener, Error *error);

/* Before syscall_filter_apply(): allows ptrace too, but only if there turns out to be a listener.
 * Every kernel that has one also filters a call after a tracer has changed it. */
void syscall_filter_allow_tracing(void);

/* Before syscall_filter_apply(): puts root_rules.h before the filter. */
void syscall_filter_allow_root(const Setup *setup);

/* Before syscall_filter_apply(): rules added here send further calls to the listener, if there
 * turns out to be one. They must be calls that the filter allows. */
Buf *syscall_filter_diversions(void);

/* For hutch-init, before it applies the filter: makes a random key, which lets syscall_with_key()
 * make openat2, fchmodat and renameat unfiltered. No process whose memory the code can read may
 * call this. */
void syscall_filter_make_key(void);
/* Returns the call's result or a negative errno. */
int syscall_with_key(long number, int dir, const char *path, uintptr_t third, uintptr_t fourth);
/* Writes into another process's memory. Where the kernel can hold a caller still while it waits
 * (Linux 5.19), the filter of a process with a key sends others' sysinfo() to the listener. */
bool syscall_filter_write(pid_t pid, uint64_t address, const void *data, size_t size);

/* Adds a further filter. Returns a negative errno, and is safe between fork and exec. */
int syscall_filter_add(const void *bpf, size_t size);
