#include "base/host.h"

#include <sched.h>
#include <sys/sysinfo.h>

#include "base/io.h"

uint64_t host_memory_mb(void) {
    static const char *const limits[] = {"/sys/fs/cgroup/memory.max",
                                         "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    struct sysinfo machine = {0};
    sysinfo(&machine);
    uint64_t bytes = (uint64_t)machine.totalram * machine.mem_unit;
    for (size_t i = 0; i < COUNT(limits); i++) {
        cleanup_buf Buf text = {0};
        if (read_file(AT_FDCWD, limits[i], 64, &text, NULL) < 0)
            continue;
        uint64_t limit = strtoull(buf_data(&text), NULL, 10);
        bytes = limit > 0 ? MIN(bytes, limit) : bytes;
    }
    return bytes / MIB;
}

unsigned host_cpus(void) {
    cpu_set_t allowed;
    /* It fails only on a machine with more CPUs than the set can hold. */
    return sched_getaffinity(0, sizeof allowed, &allowed) < 0 ? CPU_SETSIZE : CPU_COUNT(&allowed);
}
