/* Picks the way to enforce limits: cgroups of the version that holds this host's memory controller,
 * else the watchdog, which keeps the reason as advice for the user. */
#include "limits/cgroup.h"
#include "limits/limiter_method.h"

static int open_cgroups(Limiter **out, Error *error) {
    cleanup(cgroup_view_clear) CgroupView view = {0};
    TRY(cgroup_view_read(&view, error));
    cleanup_free char *v1_memory = cgroup_own_path(&view, "memory");
    return v1_memory ? cgroup1_open(&view, out, error) : cgroup2_open(&view, out, error);
}

int limiter_open(struct event_base *base, Limiter **out, Error *error) {
    Error why = {0};
    int result = open_cgroups(out, &why);
    /* Being short of something for a moment is no reason to settle for weaker limits. */
    if (result == -EMFILE || result == -ENFILE || result == -ENOMEM)
        return fail(error, -result, "%s", why.message);
    if (result < 0)
        *out = watchdog_open(base, why.message);
    return 0;
}

void limiter_free(Limiter *limiter) {
    if (limiter)
        limiter->method->free(limiter);
}

const LimiterInfo *limiter_info(const Limiter *limiter) {
    return &limiter->info;
}

int limit_group_new(Limiter *limiter, const char *id, const Limits *limits, LimitGroup **out,
                    Error *error) {
    return limiter->method->limit_group_new(limiter, id, limits, out, error);
}

void limit_group_close_fds(LimitGroup *limit_group) {
    close_fd(&limit_group->cgroup_fds.dir);
    while (limit_group->cgroup_fds.task_count > 0)
        close_fd(&limit_group->cgroup_fds.tasks[--limit_group->cgroup_fds.task_count]);
}

void limit_group_free(LimitGroup *limit_group) {
    if (!limit_group)
        return;
    limit_group_close_fds(limit_group);
    limit_group->limiter->method->limit_group_free(limit_group);
}

const CgroupFds *limit_group_fds(const LimitGroup *limit_group) {
    return &limit_group->cgroup_fds;
}

void limit_group_entered(LimitGroup *limit_group, pid_t root) {
    limit_group_close_fds(limit_group);
    if (limit_group->limiter->method->limit_group_entered)
        limit_group->limiter->method->limit_group_entered(limit_group, root);
}

void limit_group_usage(LimitGroup *limit_group, Usage *out) {
    limit_group->limiter->method->limit_group_measure(limit_group);
    *out = limit_group->usage;
}

void limit_group_kill(LimitGroup *limit_group) {
    limit_group->limiter->method->limit_group_kill(limit_group);
}
