/* Limits by cgroup v2. Apart from the root, a cgroup that holds processes cannot give controllers
 * to its children. So hutch moves itself into a leaf if it is alone in a cgroup that it may write,
 * and otherwise has systemd move it to such a cgroup first. Limit groups are the leaf's siblings,
 * and an entered limit group holds no descriptor until it is measured. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/path.h"
#include "limits/cgroup.h"
#include "limits/procfs.h"
#include "limits/scope.h"

typedef struct Cgroup2 {
    Limiter limiter;
    CgroupHome home;
    char *leaf;    /* where this process went, if it had to move */
    bool in_scope; /* which systemd removes, with all that is in it */
} Cgroup2;

static bool lists(const CgroupHome *home, const char *file, const char *controller) {
    KernelText text;
    kernel_text_read(home->dir, file, &text);
    cleanup_strv Strv names = {0};
    strv_split(&names, text.data, " \n");
    return strv_contains(&names, controller);
}

/* Leaves the caller's cgroup as it was found, able to take processes again. */
static void leave_home(Cgroup2 *self) {
    cleanup_free char *leaf = TAKE(self->leaf);
    if (leaf && !self->in_scope) {
        cgroup_set(&self->home, ".", "cgroup.subtree_control", NULL, "-memory -pids -cpu");
        cgroup_set(&self->home, ".", "cgroup.procs", NULL, "0");
        unlinkat(self->home.dir, leaf, AT_REMOVEDIR);
    }
    cgroup_home_close(&self->home);
}

static void cgroup2_free(Limiter *limiter) {
    leave_home((Cgroup2 *)limiter);
    free(limiter);
}

static int build_group(const Cgroup2 *self, CgroupSet *limit_group, const Limits *limits,
                       Error *error) {
    const CgroupHome *home = &self->home;
    TRY(cgroup_make(home, limit_group->name, error));
    TRY(cgroup_set(home, limit_group->name, "memory.max", error, "%" PRIu64, limits->memory_bytes));
    int result = cgroup_set(home, limit_group->name, "memory.swap.max", error, "0");
    if (result != -ENOENT) /* a kernel without swap */
        TRY(result);
    TRY(cgroup_set(home, limit_group->name, "pids.max", error, "%" PRIu64, limits->processes));
    if (self->limiter.info.limits_cpu)
        TRY(cgroup_set(home, limit_group->name, "cpu.max", error, "%" PRIu64 " %d",
                       cgroup_cpu_quota(limits->cpus), CGROUP_PERIOD_US));
    limit_group->limit_group.cgroup_fds.dir =
        cgroup_open_file(home, limit_group->name, ".", O_RDONLY | O_DIRECTORY);
    if (limit_group->limit_group.cgroup_fds.dir < 0)
        return fail_errno(error, "cannot open a new cgroup in %s", home->folder);
    return 0;
}

static int cgroup2_group_new(Limiter *limiter, const char *id, const Limits *limits,
                             LimitGroup **out, Error *error) {
    const Cgroup2 *self = (Cgroup2 *)limiter;
    CgroupSet *limit_group = cgroup_set_new(limiter, self->home.owner, id);
    int result = build_group(self, limit_group, limits, error);
    if (result < 0)
        limit_group_free(&limit_group->limit_group);
    else
        *out = &limit_group->limit_group;
    return result;
}

static void cgroup2_group_free(LimitGroup *limit_group) {
    cleanup_free char *name = ((CgroupSet *)limit_group)->name;
    close_fd(&((CgroupSet *)limit_group)->peak);
    cgroup_remove(&((Cgroup2 *)limit_group->limiter)->home, name);
    free(limit_group);
}

/* The kernel keeps a peak since Linux 5.19. Since 6.12 a write starts it anew, for that descriptor
 * alone. Before that, the recent peak is known only when it is the highest so far, or the limit. */
static void measure_memory(const CgroupHome *home, CgroupSet *set) {
    Usage *usage = &set->limit_group.usage;
    uint64_t used = 0, ooms = set->ooms;
    cgroup_get(home, set->name, "memory.current", "", &used);
    usage->memory_bytes = cgroup_uncached(home, set->name, false, used);
    if (set->peak < 0)
        set->peak = cgroup_open_file(home, set->name, "memory.peak", O_RDWR);
    char text[32] = "";
    uint64_t peak = 0;
    if (set->peak >= 0 && pread(set->peak, text, sizeof text - 1, 0) > 0 &&
        write(set->peak, "0", 1) == 1) {
        peak = strtoull(text, NULL, 10);
    } else {
        close_fd(&set->peak);
        cgroup_get(home, set->name, "memory.peak", "", &peak);
        peak = peak > usage->memory_peak_bytes ? peak : 0;
    }
    if (cgroup_get(home, set->name, "memory.events", "oom ", &set->ooms) && set->ooms > ooms)
        cgroup_get(home, set->name, "memory.max", "", &peak);
    usage->memory_recent_peak_bytes = MAX(peak, used);
    usage->memory_peak_bytes = MAX(usage->memory_peak_bytes, usage->memory_recent_peak_bytes);
}

static void cgroup2_group_measure(LimitGroup *limit_group) {
    const CgroupHome *home = &((Cgroup2 *)limit_group->limiter)->home;
    const char *name = ((CgroupSet *)limit_group)->name;
    Usage *usage = &limit_group->usage;
    uint64_t us;
    if (cgroup_get(home, name, "cpu.stat", "usage_usec ", &us))
        usage->cpu_ms = (double)us / 1e3;
    measure_memory(home, (CgroupSet *)limit_group);
    cgroup_get(home, name, "memory.events", "oom_kill ", &usage->memory_kills);
    cgroup_get(home, name, "pids.events", "max ", &usage->refused_forks);
}

static void cgroup2_group_kill(LimitGroup *limit_group) {
    const CgroupHome *home = &((Cgroup2 *)limit_group->limiter)->home;
    const char *name = ((CgroupSet *)limit_group)->name;
    cgroup_set(home, name, "cgroup.kill", NULL, "1");
    cgroup_set(home, name, "cpu.max", NULL, "max");
}

static const LimiterMethod METHOD = {
    .free = cgroup2_free,
    .limit_group_new = cgroup2_group_new,
    .limit_group_free = cgroup2_group_free,
    .limit_group_measure = cgroup2_group_measure,
    .limit_group_kill = cgroup2_group_kill,
};

static int step_into_leaf(Cgroup2 *self, Error *error) {
    KernelText text;
    kernel_text_read(self->home.dir, "cgroup.procs", &text);
    cleanup_free char *only_us = xasprintf("%d\n", getpid());
    if (!streq(text.data, only_us))
        return fail(error, EBUSY, "other processes share the cgroup %s", self->home.folder);
    self->leaf = cgroup_child_name(self->home.owner, "self");
    TRY(cgroup_make(&self->home, self->leaf, error));
    return cgroup_set(&self->home, self->leaf, "cgroup.procs", error, "0");
}

static int settle(Cgroup2 *self, const char *folder, uint32_t owner, Error *error) {
    CgroupHome *home = &self->home;
    TRY(cgroup_home_open(home, folder, owner, error));
    if (!lists(home, "cgroup.controllers", "memory") || !lists(home, "cgroup.controllers", "pids"))
        return fail(error, ENOTSUP, "the cgroup %s lacks the memory or pids controller", folder);
    bool is_root = faccessat(home->dir, "cgroup.type", F_OK, 0) < 0;
    if (!is_root)
        TRY(step_into_leaf(self, error));
    bool has_cpu = lists(home, "cgroup.controllers", "cpu");
    TRY(cgroup_set(home, ".", "cgroup.subtree_control", error, "+memory +pids%s",
                   has_cpu ? " +cpu" : ""));
    self->limiter.info.limits_cpu = has_cpu;
    if (!has_cpu)
        self->limiter.info.advice =
            "CPU is not limited, because that controller is not delegated: run `sudo systemctl "
            "edit "
            "user@.service`, add `Delegate=cpu memory pids` under [Service], and log in again";
    return 0;
}

/* A scope is not beneath the cgroup that hutch leaves, so it gets a copy of that one's limits. */
static ScopeLimits limits_of(const char *folder) {
    const CgroupHome anywhere = {.dir = AT_FDCWD};
    ScopeLimits limits = {0};
    cgroup_get(&anywhere, folder, "memory.max", "", &limits.memory_bytes);
    cgroup_get(&anywhere, folder, "pids.max", "", &limits.tasks);
    cleanup_free char *path = path_join(folder, "cpu.max");
    KernelText text;
    kernel_text_read(AT_FDCWD, path, &text);
    char *rest;
    uint64_t quota = strtoull(text.data, &rest, 10), period = strtoull(rest, NULL, 10);
    limits.cpu_us_per_s = period ? quota * 1000000 / period : 0;
    return limits;
}

static int settle_in_scope(Cgroup2 *self, CgroupView *view, const char *folder, uint32_t owner,
                           Error *error) {
    cleanup_free char *path = cgroup_own_path(view, "");
    cleanup_free char *unit = xasprintf("hutch-%08" PRIx32 ".scope", owner);
    ScopeLimits limits = limits_of(folder);
    TRY(scope_enter(unit, path, &limits, error));
    self->in_scope = true;
    TRY(cgroup_view_read(view, error));
    cleanup_free char *scope = cgroup_own_folder(view, "");
    if (!scope || !streq(path_basename(scope), unit))
        return fail(error, ESRCH, "systemd did not move hutch into %s", unit);
    return settle(self, scope, owner, error);
}

int cgroup2_open(CgroupView *view, Limiter **out, Error *error) {
    cleanup_free char *folder = cgroup_own_folder(view, "");
    if (!folder)
        return fail(error, ENOENT,
                    "no cgroup filesystem is mounted: mount cgroup2 at /sys/fs/cgroup");
    Cgroup2 *self = NEW(Cgroup2);
    self->limiter = (Limiter){&METHOD, {.name = "cgroup2"}};
    uint32_t owner = cgroup_new_owner();
    Error here, there;
    if (settle(self, folder, owner, &here) < 0) {
        leave_home(self);
        if (settle_in_scope(self, view, folder, owner, &there) < 0) {
            cgroup2_free(&self->limiter);
            return fail(error, there.code,
                        "%s, and %s. Use a login session of systemd (such as ssh, with "
                        "libpam-systemd installed), run `loginctl enable-linger`, or start hutch "
                        "alone in a cgroup that it may write, such as a unit with Delegate=yes",
                        here.message, there.message);
        }
    }
    self->limiter.info.borrows_cgroup = self->leaf && !self->in_scope;
    *out = &self->limiter;
    return 0;
}
