/* The kernel reports a cgroup's waiting only on some hosts, and a thread's only while it lives. So
 * waiting is inferred from CPU time, which every backend has. The scheduler is fair: while N
 * threads want a CPU, each millisecond that a sandbox gets has cost it at most N - 1 of waiting.
 * One that sleeps gets no CPU time, and so is not excused.
 *
 * Code can make the number of runnable threads large by itself. Where a cgroup counts all of its
 * CPU time, two bounds hold whatever it does: it is never excused for longer than others have run,
 * and never gets more CPU time than it could have had alone. */
#include "limits/stopwatch.h"

#include <fcntl.h>
#include <math.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "limits/procfs.h"

/* A sandbox may get no turn between two readings, so an allowance for one round of turns is kept.
 */
#define TURN_MS 10.0

/* The second number of /proc/uptime, in seconds. */
static double read_idle_ms(void) {
    KernelText text;
    const char *space =
        kernel_text_read(AT_FDCWD, "/proc/uptime", &text) ? strchr(text.data, ' ') : NULL;
    return space ? strtod(space, NULL) * 1000 : -1;
}

/* /proc/loadavg has RUNNABLE/ALL after three averages. The thread that asks is not counted. */
static unsigned read_runnable(void) {
    KernelText text;
    kernel_text_read(AT_FDCWD, "/proc/loadavg", &text);
    char *at = text.data;
    for (int i = 0; i < 3; i++)
        strtod(at, &at);
    unsigned long count = strtoul(at, NULL, 10);
    return count > 0 ? (unsigned)count - 1 : 0;
}

void stopwatch_start(Stopwatch *watch, double cpu_ms, double cpus, double waited_max_ms) {
    StopwatchReading reading = {clock_ms(), cpu_ms, waited_max_ms > 0 ? read_idle_ms() : -1};
    *watch = (Stopwatch){reading, reading, cpus, .waited_max_ms = waited_max_ms, .pace = 1};
}

void stopwatch_update(Stopwatch *watch, double cpu_ms) {
    stopwatch_advance(watch, &(StopwatchReading){clock_ms(), cpu_ms, read_idle_ms(),
                                                 (unsigned)get_nprocs(), read_runnable()});
}

/* The most that it can have waited since the start. */
static double bound_ms(const Stopwatch *watch, const StopwatchReading *now) {
    const StopwatchReading *first = &watch->first;
    if (first->host_idle_ms < 0 || now->host_idle_ms < 0)
        return 0;
    double wall_ms = now->now_ms - first->now_ms, cpu_ms = now->cpu_ms - first->cpu_ms;
    double others_ms =
        wall_ms * now->host_cpus - (now->host_idle_ms - first->host_idle_ms) - cpu_ms;
    return fmax(fmin(fmin(wall_ms - cpu_ms / watch->cpus, others_ms), watch->waited_max_ms), 0);
}

void stopwatch_advance(Stopwatch *watch, const StopwatchReading *now) {
    double wall_ms = now->now_ms - watch->last.now_ms;
    if (wall_ms <= 0)
        return;
    if (watch->first.cpu_ms < 0)
        watch->first.cpu_ms = watch->last.cpu_ms = fmax(now->cpu_ms - wall_ms * watch->cpus, 0);
    double cpu_ms = fmax(now->cpu_ms - watch->last.cpu_ms, 0);
    double rivals = fmax(MAX(now->runnable, watch->last.runnable) / ceil(watch->cpus) - 1, 0);
    double allowance_ms = watch->allowance_ms + cpu_ms * rivals;
    double waited_ms = fmin(allowance_ms, fmax(wall_ms - cpu_ms / watch->cpus, 0));
    watch->allowance_ms = fmin(allowance_ms - waited_ms, rivals * TURN_MS);

    double total_ms = fmin(watch->waited_ms + waited_ms, bound_ms(watch, now));
    double excused_ms = fmax(total_ms - watch->waited_ms, 0);
    double pace = fmax(1 - excused_ms / wall_ms, 1.0 / STOPWATCH_STRETCH_MAX);
    watch->pace = total_ms < watch->waited_max_ms ? pace : 1;
    watch->waited_ms = total_ms;
    watch->last = *now;
}

double stopwatch_elapsed_ms(const Stopwatch *watch) {
    return clock_ms() - watch->first.now_ms - watch->waited_ms;
}
