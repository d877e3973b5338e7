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

int cage_new(Limiter *limiter, const char *id, const Limits *limits, Cage **out, Error *error) {
    return limiter->method->cage_new(limiter, id, limits, out, error);
}

void cage_close_doors(Cage *cage) {
    close_fd(&cage->doors.dir);
    while (cage->doors.task_count > 0)
        close_fd(&cage->doors.tasks[--cage->doors.task_count]);
}

void cage_free(Cage *cage) {
    if (!cage)
        return;
    cage_close_doors(cage);
    cage->limiter->method->cage_free(cage);
}

const CageDoors *cage_doors(const Cage *cage) {
    return &cage->doors;
}

void cage_entered(Cage *cage, pid_t root) {
    cage_close_doors(cage);
    if (cage->limiter->method->cage_entered)
        cage->limiter->method->cage_entered(cage, root);
}

void cage_usage(Cage *cage, Usage *out) {
    cage->limiter->method->cage_measure(cage);
    *out = cage->usage;
}

void cage_kill(Cage *cage) {
    cage->limiter->method->cage_kill(cage);
}
