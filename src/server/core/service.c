#include "server/core/service.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "egress/proxy_process.h"
#include "language/toolchains.h"
#include "packages/packages.h"
#include "pool/pool.h"
#include "server/core/log.h"
#include "server/core/tenant_run.h"

static void on_signal(evutil_socket_t number, short what, void *arg) {
    ((Service *)arg)->stop_requests += number == SIGTERM ? 1 : 2;
}

static void catch_signals(Service *service) {
    static const int numbers[COUNT(service->signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT(numbers); i++) {
        struct sigaction inherited;
        service->signals[i] = evsignal_new(service->base, numbers[i], on_signal, service);
        sigaction(numbers[i], NULL, &inherited);
        if (numbers[i] != SIGHUP || inherited.sa_handler != SIG_IGN) /* as under nohup */
            event_add(service->signals[i], NULL);
    }
}

int service_new(const Config *config, Service **out, Error *error) {
    cleanup(service_free_p) Service *service = NEW(Service);
    service->config = config;
    TAILQ_INIT(&service->boxes);
    TAILQ_INIT(&service->mcp_tasks);
    if (!(service->base = event_base_new()))
        return fail(error, EMFILE, "cannot create an event loop");
    TRY(engine_new(service->base, config->audit, &PACKAGE_SUPPLIER, &service->engine, error));
    TRY(audit_use_threads(service->engine->audit, service->base, error));
    TRY(runtime_prepare_server(service->engine->languages, &config->interpreters,
                               config->ceiling->policy, error));
    /* A request for a preset may bring the toolchains, and must not wait for their search. */
    toolchains_path(config->ceiling->max);
    /* Now, since the first may have to copy /etc, which would hold the loop up. */
    system_copy_unref(system_get(service->engine->system));
    if (config->node)
        TRY(engine_set_node(service->engine, config->node, error));
    admission_init(&service->admission, service->base, &config->limits, config->queue_timeout_s,
                   config->tenants.count);
    tenants_allow_bodies(&config->tenants, config->body_mb);
    service->health = (Health){.engine = service->engine, .policy = config->ceiling->policy};
    catch_signals(service);
    /* From the start, since the token could expire before the first sandbox needs it. */
    proxy_renew_vault_token(service->engine->supervisor.proxy, &config->ceiling->policy->network);
    *out = TAKE(service);
    return 0;
}

void service_stop(Service *service) {
    Box *box;
    service->draining = true;
    tenant_run_cancel_all(service);
    TAILQ_FOREACH (box, &service->boxes, link)
        box_end(box, "shutdown");
}

static bool is_empty(const Service *service) {
    return TAILQ_EMPTY(&service->boxes) && LIST_EMPTY(&service->runs) && service->call_count == 0 &&
           service->build_count == 0 && service->transition_count == 0;
}

void service_free(Service *service) {
    if (!service)
        return;
    if (service->engine) {
        service_stop(service);
        if (service->extension)
            service->extension_free(TAKE(service->extension));
        service_run_until(service, is_empty, -1);
        health_clear(&service->health);
        pools_stop(service->engine);
        engine_free(service->engine);
    }
    for (size_t i = 0; i < COUNT(service->signals) && service->signals[i]; i++)
        event_free(service->signals[i]);
    admission_clear(&service->admission);
    metrics_clear(&service->metrics);
    if (service->base) {
        /* libevent frees closed connections from the loop. */
        event_base_loop(service->base, EVLOOP_NONBLOCK);
        event_base_free(service->base);
    }
    free(service);
}

const char *service_status(const Service *service) {
    return service->draining ? "draining" : service->health.problem.code ? "unavailable" : "ok";
}

int service_check_open(const Service *service, Error *error) {
    return service->draining ? fail_as(error, ERROR_DRAINING, "the server is shutting down") : 0;
}

static void on_time_up(evutil_socket_t fd, short what, void *arg) {
    *(bool *)arg = true;
}

void service_run_until(Service *service, bool (*done)(const Service *service), double seconds) {
    bool time_up = false;
    struct event *timer = timer_new(service->base, on_time_up, &time_up);
    if (seconds >= 0)
        timer_set(timer, seconds * 1000);
    while (!time_up && !done(service))
        event_base_loop(service->base, EVLOOP_ONCE);
    event_free(timer);
}

void service_audit_refusal(const Service *service, const Tenant *tenant, const char *request,
                           const Error *why) {
    Error error;
    cleanup_json json_t *fields =
        json_pack("{ss so so}", "who", tenant->name, "request", json_from_text(request), "detail",
                  json_from_text(why->message));
    if (audit_append(service->engine->audit, "refused", NULL, fields, &error) < 0)
        log_message("error", "cannot record a refusal: %s", error.message);
}
