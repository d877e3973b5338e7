/* sysinfo() is where libc, and so sysconf(), Java and sort, learn the size of memory. No namespace
 * covers it, so hutch-init answers it in the kernel's place. */
#pragma once

#include <linux/seccomp.h>

#include "base/macro.h"

/* Writes the answer into the caller, who must be waiting where no signal but a fatal one can wake
 * it. False if that cannot be done: the call is then the kernel's to answer. */
bool sysinfo_serve(const struct seccomp_notif *call, uint64_t memory_bytes);
