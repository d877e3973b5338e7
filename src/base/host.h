/* The size of the machine that hutch runs on. */
#pragma once

#include "base/macro.h"

/* The machine's memory, or a container's limit where that is less. */
uint64_t host_memory_mb(void);
/* The CPUs that this process may run on. */
unsigned host_cpus(void);
