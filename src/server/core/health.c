#include "server/core/health.h"

#include "base/clock.h"
#include "run/result.h"
#include "server/core/log.h"

#define GOOD_FOR_MS 10000
#define BAD_FOR_MS 1000
#define AUDIT_GOOD_FOR_MS 1000

void health_clear(Health *health) {
    json_decref(TAKE(health->isolation));
    if (health->probe) {
        sandbox_unwatch(health->probe->sandbox, &health->watcher);
        session_unref(TAKE(health->probe));
    }
}

/* `part` is one of the two problems. Only a change is logged. */
static void set_problem(Health *health, Error *part, const Error *why, const char *failing,
                        const char *recovered) {
    if (why && !part->code)
        log_message("error", "%s: %s", failing, why->message);
    if (!why && part->code)
        log_message("recovered", "%s", recovered);
    *part = why ? *why : (Error){0};
    health->problem = health->start_problem.code ? health->start_problem : health->audit_problem;
}

static void on_audit_changed(void *arg, const Error *why) {
    Health *health = arg;
    set_problem(health, &health->audit_problem, why, "no code can run",
                "the audit log can be written again");
}

static void on_verdict(void *arg, const Error *why) {
    Health *health = arg;
    set_problem(health, &health->start_problem, why, "no sandbox can start",
                "sandboxes can start again");
    health->checked_ms = clock_ms();
    health_clear(health);
}

static void on_ready(void *arg) {
    Health *health = arg;
    cleanup_json json_t *shown = isolation_to_json(sandbox_isolation(health->probe->sandbox));
    on_verdict(health, NULL);
    health->isolation = TAKE(shown);
}

static void probe_if_older(Health *health, double age_ms) {
    Error error;
    if (health->probe || (health->checked_ms && clock_ms() - health->checked_ms < age_ms))
        return;
    SessionSpec spec = {.plan.policy = health->policy};
    if (session_new(health->engine, &spec, &health->probe, &error) < 0) {
        on_verdict(health, &error);
        return;
    }
    health->watcher = (SandboxWatcher){.ready = on_ready, .gone = on_verdict, .arg = health};
    sandbox_watch(health->probe->sandbox, &health->watcher);
    session_start(health->probe);
}

void health_refresh(Health *health) {
    audit_watch(health->engine->audit, on_audit_changed, health);
    if (clock_ms() - health->audit_checked_ms >= AUDIT_GOOD_FOR_MS) {
        health->audit_checked_ms = clock_ms();
        audit_check(health->engine->audit);
    }
    probe_if_older(health, health->start_problem.code ? BAD_FOR_MS : GOOD_FOR_MS);
}

void health_doubt(Health *health) {
    probe_if_older(health, health->start_problem.code ? BAD_FOR_MS : 0);
}
