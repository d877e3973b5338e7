/* What every front end of hutchd shares, whatever carries its requests. */
#pragma once

#include "server/core/admission.h"
#include "server/core/config.h"
#include "server/core/health.h"
#include "server/core/metrics.h"

typedef struct Box Box;
typedef struct TenantRun TenantRun;
typedef struct McpTask McpTask;

/* A box whose TTL ran out while it had background processes. */
typedef struct Expiry {
    const Tenant *tenant;
    char id[ID_SIZE];
    double ttl_s;
} Expiry;

typedef struct Service {
    struct event_base *base;
    const Config *config;
    Engine *engine;
    Admission admission;
    Health health;
    Metrics metrics;
    TAILQ_HEAD(, Box) boxes;
    Expiry expiries[256]; /* the latest, as a ring */
    size_t expiry_count;
    char ended[256][ID_SIZE]; /* the ids of the latest boxes that had notes, as a ring */
    size_t ended_count;
    /* A front end's own state, freed once no call can begin. */
    void *extension;
    void (*extension_free)(void *extension);
    LIST_HEAD(, TenantRun) runs;
    TAILQ_HEAD(, McpTask) mcp_tasks; /* tool calls under way, which a later request may cancel */
    size_t call_count, connection_count, build_count, transition_count;
    void (*put_away)(Box *box); /* see server/core/work/transition.h; NULL where none can be */
    bool draining;              /* no new one-shot run or sandbox is accepted */

    struct event *signals[3];
    unsigned stop_requests; /* SIGTERM adds 1; SIGINT and SIGHUP add 2, which means "now" */
} Service;

/* `config` must outlive it. */
int service_new(const Config *config, Service **out, Error *error);
/* Cancels every run and ends every sandbox. Their owners hear of it from the loop. */
void service_stop(Service *service);
/* Once every run and every box have been released. */
void service_free(Service *service);
DEFINE_CLEANUP(Service, service_free)

/* "ok", "draining" or "unavailable". */
const char *service_status(const Service *service);
/* ERROR_DRAINING while draining. */
int service_check_open(const Service *service, Error *error);
/* Runs the loop until `done`, or for `seconds` if that is not negative. */
void service_run_until(Service *service, bool (*done)(const Service *service), double seconds);
/* What the operator forbids never reaches the engine, which audits all else. */
void service_audit_refusal(const Service *service, const Tenant *tenant, const char *request,
                           const Error *why);
