/* What hutch-init must do where the code may use ptrace. */
#pragma once

#include <linux/seccomp.h>
#include <sys/types.h>

#include "base/macro.h"

/* Whether `call`, from the seccomp listener, is a ptrace call that may go on to the kernel. */
bool tracing_admits(const struct seccomp_notif *call);

/* A child can make us its tracer unasked, and waitpid() then reports its stops. If `status` is such
 * a stop, lets the child run on untraced and returns true. */
bool tracing_release(pid_t pid, int status);
