#include "guest/sysinfo.h"

#include <sys/sysinfo.h>

#include "confine/seccomp/filter.h"

bool sysinfo_serve(const struct seccomp_notif *call, uint64_t memory_bytes) {
    struct sysinfo host, answer;
    if (memory_bytes == 0 || sysinfo(&host) < 0)
        return false;
    /* Its padding too, since these bytes go to the code. */
    memset(&answer, 0, sizeof answer);
    answer.uptime = host.uptime;
    memcpy(answer.loads, host.loads, sizeof answer.loads);
    answer.procs = host.procs;
    answer.totalram = answer.freeram = memory_bytes;
    answer.mem_unit = 1;
    return syscall_filter_write((pid_t)call->pid, call->data.args[0], &answer, sizeof answer);
}
