/* All of these are plain files, written once. None is the host's, so they are the same whatever
 * enforces the limits, and they show limits but not use. */
#include "run/plan/view.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "language/runtime.h"
#include "limits/cgroup.h"
#include "limits/cpus.h"
#include "wire/places.h"

#define CPU_DIR "/sys/devices/system/cpu"
#define CGROUP_DIR "/sys/fs/cgroup"
#define DESCRIPTION_MAX (4 * KIB)
#define NO_TIMES " 0 0 0 0 0 0 0 0 0 0\n"

/* The CPUs that are shown: `count` numbers from `first`. */
typedef struct Range {
    unsigned first, count;
} Range;

/* What is read from the host once. */
typedef struct Host {
    Strv description; /* the lines of /proc/cpuinfo for its first CPU */
    bool cgroup1;
} Host;

static int read_host(Host *host, Error *error) {
    cleanup_buf Buf cgroups = {0};
    /* A kernel may lack cgroups. */
    read_file(AT_FDCWD, "/proc/self/cgroup", 64 * KIB, &cgroups, NULL);
    host->cgroup1 = strstr(buf_data(&cgroups), ":memory:");

    /* One read, since the kernel describes only as many CPUs as are asked for. */
    char text[DESCRIPTION_MAX + 1] = "";
    cleanup_close int cpuinfo = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
    if (cpuinfo < 0 || read(cpuinfo, text, DESCRIPTION_MAX) < 0)
        return fail_errno(error, "cannot read /proc/cpuinfo");
    char *end = strstr(text, "\n\n") ?: strrchr(text, '\n');
    if (end)
        *end = '\0';
    strv_split(&host->description, text, "\n");
    return 0;
}

/* The code may run on any of hutch's CPUs, and some allocators index a table by the number of the
 * one that they are on, having sized it by the highest in /sys. So the range ends at the highest.
 */
static Range choose_range(const Policy *policy, bool own_cpus) {
    unsigned wanted = runtime_threads(policy);
    if (own_cpus)
        return (Range){0, MIN(wanted, (unsigned)sysconf(_SC_NPROCESSORS_ONLN))};
    Cpus allowed = {0};
    unsigned available = cpus_of(0, &allowed), end = CPU_IDS;
    unsigned count = MAX(MIN(wanted, available), 1);
    while (end > count && !cpus_has(&allowed, end - 1))
        end--;
    return (Range){end - count, count};
}

printf_like(3, 4) static void add_formatted(Layout *layout, const char *path, const char *format,
                                            ...) {
    char text[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    layout_add_text(layout, path, text);
}

static void add_meminfo(const Policy *policy, Layout *layout) {
    static const char *const whole[] = {"MemTotal:", "MemFree:", "MemAvailable:"};
    static const char *const none[] = {
        "Buffers:",      "Cached:",         "SwapCached:",   "Active:",       "Inactive:",
        "Active(file):", "Inactive(file):", "SwapTotal:",    "SwapFree:",     "Dirty:",
        "Shmem:",        "Slab:",           "SReclaimable:", "Committed_AS:",
    };
    cleanup_buf Buf text = {0};
    for (size_t i = 0; i < COUNT(whole); i++)
        buf_printf(&text, "%-16s%8" PRIu64 " kB\n", whole[i], policy->memory_mb * (MIB / KIB));
    for (size_t i = 0; i < COUNT(none); i++)
        buf_printf(&text, "%-16s%8d kB\n", none[i], 0);
    layout_add_text(layout, SANDBOX_PROC "/meminfo", buf_data(&text));
}

/* Each CPU is a core of its own, in one package. */
static void describe_cpu(const Host *host, Range range, unsigned id, Buf *out) {
    const struct {
        const char *key;
        unsigned value;
    } ours[] = {{"processor\t", id},          {"physical id\t", 0},
                {"siblings\t", range.count},  {"core id\t\t", id - range.first},
                {"cpu cores\t", range.count}, {"apicid\t\t", id},
                {"initial apicid\t", id}};
    STRV_FOREACH (line, &host->description) {
        size_t i = 0;
        while (i < COUNT(ours) && !text_after(line, ours[i].key))
            i++;
        if (i < COUNT(ours))
            buf_printf(out, "%s: %u\n", ours[i].key, ours[i].value);
        else
            buf_printf(out, "%s\n", line);
    }
    buf_add_text(out, "\n");
}

static void add_cpuinfo(const Host *host, Range range, Layout *layout) {
    cleanup_buf Buf text = {0};
    for (unsigned id = range.first; id < range.first + range.count; id++)
        describe_cpu(host, range, id, &text);
    layout_add_text(layout, SANDBOX_PROC "/cpuinfo", buf_data(&text));
}

/* ps works out when a process started from the time of boot. */
static void add_stat(Range range, Layout *layout) {
    struct timespec now, up;
    clock_gettime(CLOCK_REALTIME, &now);
    clock_gettime(CLOCK_BOOTTIME, &up);
    cleanup_buf Buf text = {0};
    buf_add_text(&text, "cpu " NO_TIMES);
    for (unsigned id = range.first; id < range.first + range.count; id++)
        buf_printf(&text, "cpu%u" NO_TIMES, id);
    buf_printf(&text,
               "intr 0\nctxt 0\nbtime %lld\nprocesses 0\nprocs_running 1\nprocs_blocked 0\n"
               "softirq 0\n",
               (long long)(now.tv_sec - up.tv_sec - (now.tv_nsec < up.tv_nsec)));
    layout_add_text(layout, SANDBOX_PROC "/stat", buf_data(&text));
}

/* lscpu counts cores and sockets by these masks, in groups of 32 bits. */
static void add_siblings(unsigned id, const char *kind, Range siblings, Layout *layout) {
    cleanup_free char *path = xasprintf(CPU_DIR "/cpu%u/topology/%s_siblings", id, kind);
    cleanup_buf Buf mask = {0};
    unsigned end = siblings.first + siblings.count;
    for (unsigned group = (end + 31) / 32; group-- > 0;) {
        uint32_t bits = 0;
        for (unsigned cpu = MAX(siblings.first, 32 * group); cpu < MIN(end, 32 * group + 32); cpu++)
            bits |= 1U << cpu % 32;
        buf_printf(&mask, "%08" PRIx32 "%c", bits, group ? ',' : '\n');
    }
    layout_add_text(layout, path, buf_data(&mask));
}

static void add_cpu_lists(Range range, Layout *layout) {
    static const char *const lists[] = {CPU_DIR "/online", CPU_DIR "/possible", CPU_DIR "/present"};
    unsigned last = range.first + range.count - 1;
    cleanup_free char *list =
        range.count == 1 ? xasprintf("%u\n", last) : xasprintf("%u-%u\n", range.first, last);
    for (size_t i = 0; i < COUNT(lists); i++)
        layout_add_text(layout, lists[i], list);
    for (unsigned id = range.first; id <= last; id++) {
        add_siblings(id, "thread", (Range){id, 1}, layout);
        add_siblings(id, "core", range, layout);
    }
}

/* In its cgroup namespace a sandbox is at the root, so this is where /proc/self/cgroup leads. That
 * file is the kernel's, and readers take the version from it. libuv wants the soft limits too. */
static void add_cgroup(const Policy *policy, const Host *host, Layout *layout) {
    uint64_t memory = policy->memory_mb * MIB, quota = cgroup_cpu_quota(policy->cpus);
    add_formatted(layout, CGROUP_DIR "/memory.max", "%" PRIu64 "\n", memory);
    layout_add_text(layout, CGROUP_DIR "/memory.high", "max\n");
    add_formatted(layout, CGROUP_DIR "/cpu.max", "%" PRIu64 " %d\n", quota, CGROUP_PERIOD_US);
    if (!host->cgroup1)
        return;
    add_formatted(layout, CGROUP_DIR "/memory/memory.limit_in_bytes", "%" PRIu64 "\n", memory);
    add_formatted(layout, CGROUP_DIR "/memory/memory.soft_limit_in_bytes", "%" PRIu64 "\n", memory);
    add_formatted(layout, CGROUP_DIR "/cpu/cpu.cfs_quota_us", "%" PRIu64 "\n", quota);
    add_formatted(layout, CGROUP_DIR "/cpu/cpu.cfs_period_us", "%d\n", CGROUP_PERIOD_US);
}

int view_add_to_layout(const Policy *policy, bool own_cpus, Layout *layout, Error *error) {
    static Host host;
    if (host.description.count == 0)
        TRY(read_host(&host, error));
    Range range = choose_range(policy, own_cpus);
    add_meminfo(policy, layout);
    if (!own_cpus) {
        add_cpuinfo(&host, range, layout);
        add_stat(range, layout);
    }
    add_cpu_lists(range, layout);
    add_cgroup(policy, &host, layout);
    return 0;
}
