/* The names and numbers of Linux's syscalls, on the architecture that hutch is built for. */
#pragma once

#include <linux/audit.h>

#include "base/macro.h"

#ifdef __x86_64__
#define SYSCALL_ARCH AUDIT_ARCH_X86_64
#else
#define SYSCALL_ARCH AUDIT_ARCH_AARCH64
#endif

#define SYSCALL_NUMBER_LIMIT 1024

enum {
    SYSCALL_FOREIGN = -1, /* only other architectures have it */
    SYSCALL_UNKNOWN = -2,
};

/* NULL for an unknown number. */
const char *syscall_name(unsigned number);
/* The number, or one of the two above. */
int syscall_number(const char *name);
/* Whether `name` is in `list`, whose names have one space between them. */
bool syscall_listed(const char *list, const char *name);
