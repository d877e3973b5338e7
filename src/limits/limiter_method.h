/* What limiter.c asks of each way to enforce limits. A method's own state begins with a Limiter or
 * a Cage. */
#pragma once

#include "limits/limiter.h"

typedef struct LimiterMethod {
    void (*free)(Limiter *limiter);
    int (*cage_new)(Limiter *limiter, const char *id, const Limits *limits, Cage **out,
                    Error *error);
    void (*cage_free)(Cage *cage);
    void (*cage_entered)(Cage *cage, pid_t root); /* may be NULL */
    /* Brings cage->usage up to date. What cannot be read keeps its last value. */
    void (*cage_measure)(Cage *cage);
    void (*cage_kill)(Cage *cage);
} LimiterMethod;

struct Limiter {
    const LimiterMethod *method;
    LimiterInfo info;
};

struct Cage {
    Limiter *limiter;
    CageDoors doors;
    Usage usage;
};

void cage_close_doors(Cage *cage);

typedef struct CgroupView CgroupView;

/* On failure, `error` tells the user why there are no cgroups and how to get them. */
int cgroup1_open(const CgroupView *view, Limiter **out, Error *error);
int cgroup2_open(CgroupView *view, Limiter **out, Error *error);
Limiter *watchdog_open(struct event_base *base, const char *advice);
