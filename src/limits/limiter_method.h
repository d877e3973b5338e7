/* What limiter.c asks of each way to enforce limits. A Limiter or a LimitGroup is the first member
 * of each of a method's own structs. */
#pragma once

#include "limits/limiter.h"

typedef struct LimiterMethod {
    void (*free)(Limiter *limiter);
    int (*limit_group_new)(Limiter *limiter, const char *id, const Limits *limits, LimitGroup **out,
                           Error *error);
    void (*limit_group_free)(LimitGroup *limit_group);
    void (*limit_group_entered)(LimitGroup *limit_group, pid_t root); /* may be NULL */
    /* Brings the group's `usage` up to date. What cannot be read keeps its last value. */
    void (*limit_group_measure)(LimitGroup *limit_group);
    void (*limit_group_kill)(LimitGroup *limit_group);
} LimiterMethod;

struct Limiter {
    const LimiterMethod *method;
    LimiterInfo info;
};

struct LimitGroup {
    Limiter *limiter;
    CgroupFds cgroup_fds;
    Usage usage;
};

void limit_group_close_fds(LimitGroup *limit_group);

typedef struct CgroupView CgroupView;

/* On failure, `error` tells the user why there are no cgroups and how to get them. */
int cgroup1_open(const CgroupView *view, Limiter **out, Error *error);
int cgroup2_open(CgroupView *view, Limiter **out, Error *error);
Limiter *watchdog_open(struct event_base *base, const char *advice);
