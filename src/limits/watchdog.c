/* Limits without cgroups. A timer measures each limit group's processes through /proc, and kills
 * the biggest while they hold too much memory. The guest bounds the number of processes itself; the
 * watchdog only notices that the bound was reached. CPU is not limited.
 *
 * A process that has used no CPU has neither grown nor forked, and asking costs one system call. So
 * an idle limit group is never read from /proc, and after a while it is asked less often. When some
 * limit group has run, one listing of /proc finds the new processes of all of them; `children`
 * files would be quicker, but not every kernel has them. */
#include <sys/queue.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "limits/limiter_method.h"
#include "limits/procfs.h"

#define BUSY_INTERVAL_MS 10
#define IDLE_INTERVAL_MS 250
#define IDLE_AFTER_MS 1000
/* The pause after a round is at least this many times the CPU that it took, up to the idle one. */
#define PAUSE_FACTOR 10

typedef struct Member {
    pid_t pid;
    ProcessStat stat;
    uint64_t cpu_ns, memory;
    bool killed;
} Member;

typedef struct Watched {
    LimitGroup limit_group;
    LIST_ENTRY(Watched) link;
    Limits limits;
    pid_t root;
    Member *members; /* the root too */
    size_t member_count;
    double ran_at_ms, asked_at_ms;
    uint64_t recent_peak_bytes;
    bool ran, full;
    int memory_file; /* once it has been found */
} Watched;

/* A process of the host, as of the last listing. */
typedef struct HostProcess {
    pid_t pid, parent;
    ino_t inode; /* changes when the id is used again */
    Watched *limit_group;
} HostProcess;

typedef struct Watchdog {
    Limiter limiter;
    struct event *timer;
    double due_ms;
    LIST_HEAD(, Watched) groups;
    HostProcess *listed; /* by id, the order in which /proc gives them */
    size_t listed_count;
} Watchdog;

/* Finding a limit group's processes. */

static int compare_listed(const void *pid, const void *listed) {
    return *(const pid_t *)pid - ((const HostProcess *)listed)->pid;
}

static HostProcess *find_listed(const Watchdog *self, pid_t pid) {
    if (self->listed_count == 0)
        return NULL;
    return bsearch(&pid, self->listed, self->listed_count, sizeof(HostProcess), compare_listed);
}

static void list_processes(Watchdog *self) {
    cleanup_dir DIR *dir = opendir("/proc");
    if (!dir)
        return;
    HostProcess *all = NULL;
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        uint64_t pid;
        if (!text_to_u64(entry->d_name, INT32_MAX, &pid))
            continue;
        const HostProcess *known = find_listed(self, (pid_t)pid);
        ProcessStat stat;
        if (known && known->inode == entry->d_ino)
            *APPEND(all, count) = *known;
        else if (process_stat((pid_t)pid, &stat))
            *APPEND(all, count) = (HostProcess){(pid_t)pid, stat.parent, entry->d_ino};
    }
    free(self->listed);
    self->listed = all;
    self->listed_count = count;
}

static void add_member(Watched *limit_group, pid_t pid, const ProcessStat *stat) {
    for (size_t i = 0; i < limit_group->member_count; i++)
        if (limit_group->members[i].pid == pid && limit_group->members[i].stat.born == stat->born)
            return;
    *APPEND(limit_group->members, limit_group->member_count) = (Member){.pid = pid, .stat = *stat};
    limit_group->ran = true;
}

/* Returns whether anything was learnt. A remembered parent may have ended and its id passed on, so
 * the kernel is asked again before a process is adopted. */
static bool trace_descent(const Watchdog *self, HostProcess *process) {
    const HostProcess *parent = find_listed(self, process->parent);
    ProcessStat stat;
    if (process->limit_group || process->parent == 0 || (parent && !parent->limit_group) ||
        !process_stat(process->pid, &stat))
        return false;
    if (stat.parent != process->parent) {
        process->parent = stat.parent;
        return true;
    }
    if (parent)
        add_member(process->limit_group = parent->limit_group, process->pid, &stat);
    return parent != NULL;
}

static void find_members(Watchdog *self) {
    list_processes(self);
    Watched *limit_group;
    LIST_FOREACH (limit_group, &self->groups, link) {
        bool root_lives =
            limit_group->member_count > 0 && limit_group->members[0].pid == limit_group->root;
        HostProcess *root =
            limit_group->ran && root_lives ? find_listed(self, limit_group->root) : NULL;
        if (root)
            root->limit_group = limit_group;
    }
    for (bool learnt = true; learnt;) {
        learnt = false;
        for (size_t i = 0; i < self->listed_count; i++)
            learnt |= trace_descent(self, &self->listed[i]);
    }
}

/* Measuring and enforcing. */

static bool has_run(const Watched *limit_group) {
    for (size_t i = 0; i < limit_group->member_count; i++) {
        uint64_t ns;
        if (!process_cpu_ns(limit_group->members[i].pid, &ns) ||
            ns != limit_group->members[i].cpu_ns)
            return true;
    }
    return false;
}

/* Returns whether it still exists. */
static bool refresh_member(Member *member) {
    if (!process_cpu_ns(member->pid, &member->cpu_ns))
        return false;
    ProcessStat stat;
    if (!process_stat(member->pid, &stat))
        return true; /* perhaps for want of a descriptor; its clock will tell next time */
    if (stat.born != member->stat.born)
        return false;
    member->stat = stat;
    member->memory = member->killed ? 0 : process_memory(member->pid, &stat);
    return true;
}

static uint64_t total_memory(const Watched *limit_group) {
    uint64_t total = 0;
    for (size_t i = 0; i < limit_group->member_count; i++)
        total += limit_group->members[i].memory;
    return total;
}

static bool kill_biggest(Watched *limit_group) {
    Member *biggest = NULL;
    for (Member *member = limit_group->members;
         member < limit_group->members + limit_group->member_count; member++)
        if (member->pid != limit_group->root && member->memory > (biggest ? biggest->memory : 0))
            biggest = member;
    if (!biggest)
        return false;
    biggest->killed = process_kill(biggest->pid, biggest->stat.born);
    biggest->memory = 0;
    limit_group->limit_group.usage.memory_kills += biggest->killed;
    return true;
}

static void note_memory(Watched *limit_group, uint64_t bytes) {
    Usage *usage = &limit_group->limit_group.usage;
    usage->memory_bytes = MAX(usage->memory_bytes, bytes);
    usage->memory_peak_bytes = MAX(usage->memory_peak_bytes, bytes);
    limit_group->recent_peak_bytes = MAX(limit_group->recent_peak_bytes, bytes);
}

static void enforce_memory(Watched *limit_group) {
    Usage *usage = &limit_group->limit_group.usage;
    uint64_t *peak = &limit_group->recent_peak_bytes, limit = limit_group->limits.memory_bytes;
    /* The quick figure counts a page once for each process that shares it. */
    bool matters = total_memory(limit_group) > MIN(*peak, limit) && limit_group->member_count > 2;
    for (size_t i = 0; matters && i < limit_group->member_count; i++)
        if (limit_group->members[i].memory > 0)
            limit_group->members[i].memory =
                process_memory_share(limit_group->members[i].pid, &limit_group->members[i].stat);
    note_memory(limit_group, usage->memory_bytes = total_memory(limit_group));
    while (total_memory(limit_group) > limit && kill_biggest(limit_group))
        continue;
}

/* A child of the root process holds the runtime's memory file. If that is too big, no one process
 * is at fault, so all of the limit group is killed. */
static void enforce_memory_file(Watched *limit_group) {
    for (size_t i = 0; limit_group->memory_file < 0 && i < limit_group->member_count; i++)
        if (limit_group->members[i].stat.parent == limit_group->root)
            limit_group->memory_file =
                process_open_memfd(limit_group->members[i].pid, limit_group->limits.memory_file);
    struct stat status;
    if (limit_group->memory_file < 0 || fstat(limit_group->memory_file, &status) < 0)
        return;
    Usage *usage = &limit_group->limit_group.usage;
    uint64_t size = (uint64_t)status.st_blocks * S_BLKSIZE;
    note_memory(limit_group, size);
    if (size > limit_group->limits.memory_bytes && limit_group->member_count > 0)
        usage->memory_kills +=
            process_kill(limit_group->members[0].pid, limit_group->members[0].stat.born);
}

static void inspect(Watched *limit_group) {
    size_t kept = 0;
    uint64_t threads = 0;
    double cpu_ms = 0;
    for (size_t i = 0; i < limit_group->member_count; i++) {
        Member member = limit_group->members[i];
        if (!refresh_member(&member))
            continue;
        limit_group->members[kept++] = member;
        threads += member.stat.threads;
        cpu_ms += (double)member.cpu_ns / 1e6 + member.stat.reaped_cpu_ms;
    }
    limit_group->member_count = kept;
    Usage *usage = &limit_group->limit_group.usage;
    usage->cpu_ms = MAX(usage->cpu_ms, cpu_ms);
    bool full = threads >= limit_group->limits.processes;
    usage->refused_forks += full && !limit_group->full;
    limit_group->full = full;
    enforce_memory(limit_group);
    if (limit_group->limits.memory_file)
        enforce_memory_file(limit_group);
}

static void wake_within(Watchdog *self, double ms) {
    double due_ms = clock_ms() + ms;
    if (evtimer_pending(self->timer, NULL) && self->due_ms <= due_ms)
        return;
    self->due_ms = due_ms;
    struct timeval delay = timeval_of_ms(ms);
    evtimer_add(self->timer, &delay);
}

static double own_cpu_ms(void) {
    uint64_t ns = 0;
    process_cpu_ns(0, &ns);
    return (double)ns / 1e6;
}

static void on_timer(evutil_socket_t fd, short what, void *arg) {
    Watchdog *self = arg;
    double now = clock_ms(), cpu_before = own_cpu_ms();
    bool any_ran = false, any_busy = false;
    Watched *limit_group;
    LIST_FOREACH (limit_group, &self->groups, link) {
        bool busy = now - limit_group->ran_at_ms < IDLE_AFTER_MS;
        if (busy || now - limit_group->asked_at_ms >= IDLE_INTERVAL_MS - BUSY_INTERVAL_MS) {
            limit_group->asked_at_ms = now;
            limit_group->ran |= has_run(limit_group);
        }
        any_ran |= limit_group->ran;
        any_busy |= busy || limit_group->ran;
    }
    if (any_ran)
        find_members(self);
    LIST_FOREACH (limit_group, &self->groups, link) {
        /* A group is inspected once more after it goes idle, to find a child born between the
         * listing and the inspection. */
        bool again = limit_group->ran && has_run(limit_group);
        if (again) {
            limit_group->ran_at_ms = now;
            inspect(limit_group);
        }
        limit_group->ran = again;
    }
    double pause = MAX(BUSY_INTERVAL_MS, PAUSE_FACTOR * (own_cpu_ms() - cpu_before));
    if (!LIST_EMPTY(&self->groups))
        wake_within(self, any_busy ? MIN(pause, IDLE_INTERVAL_MS) : IDLE_INTERVAL_MS);
}

/* The method. */

static void watchdog_free(Limiter *limiter) {
    Watchdog *self = (Watchdog *)limiter;
    event_free(self->timer);
    free(self->listed);
    free((char *)limiter->info.advice);
    free(self);
}

static int watchdog_group_new(Limiter *limiter, const char *id, const Limits *limits,
                              LimitGroup **out, Error *error) {
    Watched *limit_group = NEW(Watched);
    *limit_group = (Watched){.limit_group = {.limiter = limiter, .cgroup_fds.dir = -1},
                             .limits = *limits,
                             .memory_file = -1};
    LIST_INSERT_HEAD(&((Watchdog *)limiter)->groups, limit_group, link);
    *out = &limit_group->limit_group;
    return 0;
}

static void watchdog_group_free(LimitGroup *base) {
    Watched *limit_group = (Watched *)base;
    Watchdog *self = (Watchdog *)base->limiter;
    for (size_t i = 0; i < self->listed_count; i++)
        if (self->listed[i].limit_group == limit_group)
            self->listed[i].limit_group = NULL;
    LIST_REMOVE(limit_group, link);
    if (LIST_EMPTY(&self->groups))
        evtimer_del(self->timer);
    close_fd(&limit_group->memory_file);
    free(limit_group->members);
    free(limit_group);
}

static void expect_work(Watched *limit_group) {
    limit_group->ran = true;
    limit_group->ran_at_ms = clock_ms();
    wake_within((Watchdog *)limit_group->limit_group.limiter, BUSY_INTERVAL_MS);
}

static void watchdog_group_entered(LimitGroup *base, pid_t root) {
    Watched *limit_group = (Watched *)base;
    ProcessStat stat;
    limit_group->root = root;
    if (process_stat(root, &stat))
        add_member(limit_group, root, &stat);
    expect_work(limit_group);
}

/* Usage is asked for as a run starts and ends. Listing /proc here would slow every short one. */
static void watchdog_group_measure(LimitGroup *base) {
    Watched *limit_group = (Watched *)base;
    inspect(limit_group);
    base->usage.memory_recent_peak_bytes = limit_group->recent_peak_bytes;
    limit_group->recent_peak_bytes = base->usage.memory_bytes;
    expect_work(limit_group);
}

static void watchdog_group_kill(LimitGroup *base) {
    Watched *limit_group = (Watched *)base;
    for (size_t i = 0; i < limit_group->member_count; i++)
        process_kill(limit_group->members[i].pid, limit_group->members[i].stat.born);
}

static const LimiterMethod METHOD = {
    .free = watchdog_free,
    .limit_group_new = watchdog_group_new,
    .limit_group_free = watchdog_group_free,
    .limit_group_entered = watchdog_group_entered,
    .limit_group_measure = watchdog_group_measure,
    .limit_group_kill = watchdog_group_kill,
};

Limiter *watchdog_open(struct event_base *base, const char *advice) {
    Watchdog *self = NEW(Watchdog);
    self->limiter =
        (Limiter){&METHOD, {.name = "watchdog", .needs_rlimits = true, .advice = xstrdup(advice)}};
    self->timer = evtimer_new(base, on_timer, self);
    if (!self->timer)
        abort(); /* out of memory, as for the x-allocators */
    return &self->limiter;
}
