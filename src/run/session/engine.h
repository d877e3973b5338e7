/* What all runs of one process share. Everything runs on one libevent loop, but for work that
 * a request can make slow, which goes to `workers`; docs/architecture.md lists what still holds the
 * loop up. A run's timeout does not depend on the loop. The process must ignore SIGPIPE. No
 * callback comes from inside the call that asked for it. */
#pragma once

#include <event2/event.h>

#include "language/language.h"
#include "run/session/suppliers.h"
#include "system/system.h"

#define NODE_MAX 42

struct Engine {
    struct event_base *base;
    Workers *workers;
    Limiter *limiter;
    Audit *audit;
    json_t *audit_settings; /* or NULL */
    Languages *languages;
    System *system;
    Supervisor supervisor;
    const PackageSupplier *packages;
    SandboxSupplier *pools;          /* NULL unless started */
    struct CacheBuild *cache_builds; /* a list of those in progress */
    char node[NODE_MAX + 1];         /* or empty */

    /* A program may set these before its first run. All are borrowed, and NULL by default. */
    const char *callers_path; /* see runtime_for_command() */
    const Layout *tools;      /* files for each one-shot run, whose command is a program of ours */
    const char *reviewed; /* the folder of a change set, which a project is shown with, read-only */
};

/* `audit_settings` is as for audit_open(). */
int engine_new(struct event_base *base, const json_t *audit_settings,
               const PackageSupplier *packages, Engine **out, Error *error);
/* Runs the loop until released sandboxes have gone and tasks are done. All must have been released.
 */
void engine_free(Engine *engine);
DEFINE_CLEANUP(Engine, engine_free)

/* From now on ids are NODE-DIGITS, so that a load balancer can tell whose a sandbox is. */
int engine_set_node(Engine *engine, const char *node, Error *error);
/* A new id for a run or sandbox. */
void engine_new_id(const Engine *engine, char id[static ID_SIZE]);
