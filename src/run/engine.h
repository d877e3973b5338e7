/* What all sandboxes of one process share. Everything runs on one libevent loop, but for work that
 * a request can make slow, which goes to `workers`; docs/architecture.md lists what still holds the
 * loop up. A run's timeout does not depend on the loop. The process must ignore SIGPIPE. No
 * callback comes from inside the call that asked for it. */
#pragma once

#include <event2/event.h>

#include "audit/audit.h"
#include "base/loop/worker.h"
#include "language/language.h"
#include "limits/limiter.h"

#define NODE_MAX 42
#define ID_SIZE 64

typedef struct Engine {
    struct event_base *base;
    Workers *workers;
    Limiter *limiter;
    Audit *audit;
    Languages *languages;
    struct ProxyProcess *proxy;      /* NULL until a sandbox has needed it */
    struct Pools *pools;             /* NULL unless started */
    struct Install *installs;        /* of packages, under way or waiting */
    struct CacheBuild *cache_builds; /* a list of those in progress */
    size_t sandbox_count;            /* not yet gone */
    char node[NODE_MAX + 1];         /* or empty */
} Engine;

/* `audit_settings` is as for audit_open(). */
int engine_new(struct event_base *base, const json_t *audit_settings, Engine **out, Error *error);
/* Runs the loop until released sandboxes have gone and tasks are done. All must have been released.
 */
void engine_free(Engine *engine);
DEFINE_CLEANUP(Engine, engine_free)

/* From now on ids are NODE-DIGITS, so that a load balancer can tell whose a sandbox is. */
int engine_set_node(Engine *engine, const char *node, Error *error);
/* A new id for a run or sandbox. */
void engine_new_id(const Engine *engine, char id[static ID_SIZE]);
