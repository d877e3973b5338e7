#include "backend/docker/cgroup.h"

#include <stdio.h>

#include "base/io.h"

#define QUOTA_SLACK_US 100 /* the engine is given three decimals */

typedef struct Counter {
    unsigned controls;
    const char *file, *key;
} Counter;

typedef struct Version {
    const char *controllers[CONTROLS_COUNT];
    Counter memory_max, pids_max, cpu_quota;
    Counter cpu_time, memory_used, memory_peak, memory_kills, refused_forks;
    double cpu_units_per_ms;
} Version;

static const Version VERSIONS[] = {
    [1] = {{"memory", "pids", "cpu", "cpuacct"},
           {CONTROLS_MEMORY, "memory.limit_in_bytes", ""},
           {CONTROLS_PIDS, "pids.max", ""},
           {CONTROLS_CPU, "cpu.cfs_quota_us", ""},
           {CONTROLS_CPU_TIME, "cpuacct.usage", ""},
           {CONTROLS_MEMORY, "memory.usage_in_bytes", ""},
           {CONTROLS_MEMORY, "memory.max_usage_in_bytes", ""},
           {CONTROLS_MEMORY, "memory.oom_control", "oom_kill "},
           {CONTROLS_PIDS, "pids.events", "max "},
           1e6},
    [2] = {{"", "", "", ""},
           {CONTROLS_MEMORY, "memory.max", ""},
           {CONTROLS_PIDS, "pids.max", ""},
           {CONTROLS_CPU, "cpu.max", ""},
           {CONTROLS_CPU_TIME, "cpu.stat", "usage_usec "},
           {CONTROLS_MEMORY, "memory.current", ""},
           {CONTROLS_MEMORY, "memory.peak", ""},
           {CONTROLS_MEMORY, "memory.events", "oom_kill "},
           {CONTROLS_PIDS, "pids.events", "max "},
           1e3},
};

static bool read_counter(const ContainerCgroup *cgroup, Counter counter, uint64_t *out) {
    return cgroup_get(&cgroup->of[counter.controls], ".", counter.file, counter.key, out);
}

/* The folder named after the container, which under crun is above the process's own. */
static int open_folder(const CgroupView *view, const char *controller, const char *container) {
    cleanup_free char *folder = cgroup_own_folder(view, controller);
    char *name = folder ? strstr(folder, container) : NULL;
    if (!name)
        return -1;
    *strchrnul(name, '/') = '\0';
    return open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int check_limit(const ContainerCgroup *cgroup, Counter counter, uint64_t most,
                       const char *what, Error *error) {
    uint64_t value;
    if (read_counter(cgroup, counter, &value) && value <= most)
        return 0;
    return fail(error, ENOTSUP,
                "the container's limit on %s is not in force as far as hutch can see. The engine "
                "must run on this host, in hutch's PID namespace, and if it is rootless with the "
                "memory, pids and cpu controllers of cgroup v2 delegated to it",
                what);
}

int container_cgroup_open(ContainerCgroup *cgroup, pid_t pid, const char *container,
                          const Limits *limits, Error *error) {
    cleanup(cgroup_view_clear) CgroupView view = {0};
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/cgroup", pid);
    TRY(cgroup_view_read(&view, error));
    buf_clear(&view.membership);
    read_file(AT_FDCWD, path, MIB, &view.membership, NULL);

    cleanup_free char *in_v1 = cgroup_own_path(&view, "memory");
    cgroup->version = in_v1 ? 1 : 2;
    const Version *version = &VERSIONS[cgroup->version];
    for (size_t i = 0; i < CONTROLS_COUNT; i++)
        cgroup->of[i].dir = open_folder(&view, version->controllers[i], container);
    TRY(check_limit(cgroup, version->memory_max, limits->memory_bytes, "memory", error));
    TRY(check_limit(cgroup, version->pids_max, limits->processes, "processes", error));
    return check_limit(cgroup, version->cpu_quota, cgroup_cpu_quota(limits->cpus) + QUOTA_SLACK_US,
                       "CPU", error);
}

void container_cgroup_usage(const ContainerCgroup *cgroup, Usage *usage) {
    const Version *version = &VERSIONS[cgroup->version];
    uint64_t time, used = 0, peak = 0, kills = usage->memory_kills;
    if (!cgroup->version)
        return;
    if (read_counter(cgroup, version->cpu_time, &time))
        usage->cpu_ms = (double)time / version->cpu_units_per_ms;
    read_counter(cgroup, version->memory_kills, &usage->memory_kills);
    read_counter(cgroup, version->memory_used, &used);
    read_counter(cgroup, version->memory_peak, &peak);
    usage->memory_bytes =
        cgroup_uncached(&cgroup->of[CONTROLS_MEMORY], ".", cgroup->version == 1, used);
    /* The cgroup is the engine's, so its peak cannot be started anew. */
    bool is_recent = peak > usage->memory_peak_bytes || usage->memory_kills > kills;
    usage->memory_recent_peak_bytes = is_recent ? peak : used;
    usage->memory_peak_bytes = MAX(usage->memory_peak_bytes, peak);
    read_counter(cgroup, version->refused_forks, &usage->refused_forks);
}

void container_cgroup_close(ContainerCgroup *cgroup) {
    for (size_t i = 0; cgroup->version && i < CONTROLS_COUNT; i++)
        close_fd(&cgroup->of[i].dir);
    cgroup->version = 0;
}
