/* Limits by cgroup v1. Each controller has a hierarchy of its own or shares one with others, and a
 * limit group is a cgroup of the same name in each. An entered limit group holds no descriptor. */
#include <inttypes.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/io.h"
#include "limits/cgroup.h"

typedef enum Controller { MEMORY, PIDS, CPU, CPUACCT, CONTROLLER_COUNT } Controller;

static const char *const CONTROLLER_NAMES[] = {"memory", "pids", "cpu", "cpuacct"};
_Static_assert(CONTROLLER_COUNT <= CGROUP_FDS_MAX, "a descriptor for each hierarchy");

typedef struct Cgroup1 {
    Limiter limiter;
    CgroupHome homes[CONTROLLER_COUNT];
    size_t home_count;
    const CgroupHome *of[CONTROLLER_COUNT];
} Cgroup1;

static void cgroup1_free(Limiter *limiter) {
    Cgroup1 *self = (Cgroup1 *)limiter;
    for (size_t i = 0; i < self->home_count; i++)
        cgroup_home_close(&self->homes[i]);
    free(self);
}

static int limit_memory(const CgroupHome *home, const char *name, uint64_t bytes, Error *error) {
    TRY(cgroup_set(home, name, "memory.limit_in_bytes", error, "%" PRIu64, bytes));
    /* A parent's choice to freeze at the limit, instead of killing, is inherited. */
    TRY(cgroup_set(home, name, "memory.oom_control", error, "0"));
    int result = cgroup_set(home, name, "memory.memsw.limit_in_bytes", error, "%" PRIu64, bytes);
    if (result == -ENOENT) /* swap is not being accounted */
        return cgroup_set(home, name, "memory.swappiness", error, "0");
    return result;
}

static int limit_cpu(const CgroupHome *home, const char *name, double cpus, Error *error) {
    int result =
        cgroup_set(home, name, "cpu.cfs_quota_us", error, "%" PRIu64, cgroup_cpu_quota(cpus));
    /* v1 refuses more than an ancestor has, whose tighter limit then holds. */
    return result == -EINVAL ? 0 : result;
}

static int build_group(const Cgroup1 *self, CgroupSet *limit_group, const Limits *limits,
                       Error *error) {
    CgroupFds *cgroup_fds = &limit_group->limit_group.cgroup_fds;
    for (size_t i = 0; i < self->home_count; i++) {
        TRY(cgroup_make(&self->homes[i], limit_group->name, error));
        int cgroup_fd = cgroup_open_file(&self->homes[i], limit_group->name, "tasks", O_WRONLY);
        if (cgroup_fd < 0)
            return fail_errno(error, "cannot open a new cgroup in %s", self->homes[i].folder);
        cgroup_fds->tasks[cgroup_fds->task_count++] = cgroup_fd;
    }
    TRY(limit_memory(self->of[MEMORY], limit_group->name, limits->memory_bytes, error));
    TRY(cgroup_set(self->of[PIDS], limit_group->name, "pids.max", error, "%" PRIu64,
                   limits->processes));
    return self->limiter.info.limits_cpu
               ? limit_cpu(self->of[CPU], limit_group->name, limits->cpus, error)
               : 0;
}

static int cgroup1_group_new(Limiter *limiter, const char *id, const Limits *limits,
                             LimitGroup **out, Error *error) {
    const Cgroup1 *self = (Cgroup1 *)limiter;
    CgroupSet *limit_group = cgroup_set_new(limiter, self->homes[0].owner, id);
    int result = build_group(self, limit_group, limits, error);
    if (result < 0)
        limit_group_free(&limit_group->limit_group);
    else
        *out = &limit_group->limit_group;
    return result;
}

static void cgroup1_group_free(LimitGroup *limit_group) {
    Cgroup1 *self = (Cgroup1 *)limit_group->limiter;
    cleanup_free char *name = ((CgroupSet *)limit_group)->name;
    for (size_t i = 0; i < self->home_count; i++)
        cgroup_remove(&self->homes[i], name);
    free(limit_group);
}

static void cgroup1_group_measure(LimitGroup *limit_group) {
    const Cgroup1 *self = (Cgroup1 *)limit_group->limiter;
    const char *name = ((CgroupSet *)limit_group)->name;
    Usage *usage = &limit_group->usage;
    uint64_t ns, used = 0;
    if (cgroup_get(self->of[CPUACCT], name, "cpuacct.usage", "", &ns))
        usage->cpu_ms = (double)ns / 1e6;
    cgroup_get(self->of[MEMORY], name, "memory.usage_in_bytes", "", &used);
    usage->memory_bytes = cgroup_uncached(self->of[MEMORY], name, true, used);
    cgroup_get(self->of[MEMORY], name, "memory.max_usage_in_bytes", "",
               &usage->memory_recent_peak_bytes);
    usage->memory_peak_bytes = MAX(usage->memory_peak_bytes, usage->memory_recent_peak_bytes);
    if (usage->memory_recent_peak_bytes > used)
        cgroup_set(self->of[MEMORY], name, "memory.max_usage_in_bytes", NULL, "0");
    cgroup_get(self->of[MEMORY], name, "memory.oom_control", "oom_kill ", &usage->memory_kills);
    cgroup_get(self->of[PIDS], name, "pids.events", "max ", &usage->refused_forks);
}

/* v1 cannot kill a cgroup at one stroke. What forks meanwhile ends with its PID namespace. */
static void cgroup1_group_kill(LimitGroup *limit_group) {
    const Cgroup1 *self = (Cgroup1 *)limit_group->limiter;
    const char *name = ((CgroupSet *)limit_group)->name;
    cleanup_close int fd = cgroup_open_file(self->of[PIDS], name, "cgroup.procs", O_RDONLY);
    cleanup_buf Buf list = {0};
    if (fd >= 0 && read_all(fd, 64 * MIB, &list) == 0 && buf_size(&list) == 0)
        return;
    char *next = (char *)buf_data(&list);
    size_t count = 0;
    for (long pid; (pid = strtol(next, &next, 10)) > 0; count++)
        kill((pid_t)pid, SIGKILL);
    /* The kernel visits every cgroup for this, and hutch-init alone has little left to do. */
    if (count > 1)
        cgroup_set(self->of[CPU], name, "cpu.cfs_quota_us", NULL, "-1");
}

static const LimiterMethod METHOD = {
    .free = cgroup1_free,
    .limit_group_new = cgroup1_group_new,
    .limit_group_free = cgroup1_group_free,
    .limit_group_measure = cgroup1_group_measure,
    .limit_group_kill = cgroup1_group_kill,
};

static int find_home(Cgroup1 *self, const CgroupView *view, Controller controller, uint32_t owner,
                     Error *error) {
    cleanup_free char *folder = cgroup_own_folder(view, CONTROLLER_NAMES[controller]);
    if (!folder)
        return fail(error, ENOENT, "the %s controller is not mounted",
                    CONTROLLER_NAMES[controller]);
    size_t i = 0;
    while (i < self->home_count && !streq(self->homes[i].folder, folder))
        i++;
    self->of[controller] = &self->homes[i];
    if (i < self->home_count)
        return 0;
    return cgroup_home_open(&self->homes[self->home_count++], folder, owner, error);
}

int cgroup1_open(const CgroupView *view, Limiter **out, Error *error) {
    Cgroup1 *self = NEW(Cgroup1);
    self->limiter = (Limiter){&METHOD, {.name = "cgroup1", .limits_cpu = true}};
    uint32_t owner = cgroup_new_owner();
    for (Controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        Error why;
        if (find_home(self, view, controller, owner, &why) < 0) {
            cgroup1_free(&self->limiter);
            return fail(error, why.code,
                        "%s. This host has cgroup v1, which systemd does not hand to users: run "
                        "hutch as root, or boot with systemd.unified_cgroup_hierarchy=1",
                        why.message);
        }
    }
    if (faccessat(self->of[CPU]->dir, "cpu.cfs_quota_us", F_OK, 0) < 0) {
        self->limiter.info.limits_cpu = false;
        self->limiter.info.advice = "CPU is not limited: use a kernel with CONFIG_CFS_BANDWIDTH";
    }
    *out = &self->limiter;
    return 0;
}
