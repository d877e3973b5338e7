#include "server/core/oversight/overview.h"

#include "audit/settings.h"
#include "pool/pool.h"

static json_t *count_to_json(uint64_t count) {
    return count == NO_QUOTA ? json_null() : json_integer((json_int_t)count);
}

static json_t *share_to_json(const Share *share) {
    return json_pack("{so so so so so}", "runs", count_to_json(share->runs), "queued",
                     count_to_json(share->queued), "sandboxes", count_to_json(share->sandboxes),
                     "connections", count_to_json(share->connections), "memory_mb",
                     count_to_json(share->memory_mb));
}

static json_t *ledger_to_json(const Ledger *ledger) {
    return json_pack("{so so so}", "used", share_to_json(&ledger->used), "limit",
                     share_to_json(&ledger->limit), "parked", count_to_json(ledger->parked));
}

static json_t *list_tokens(const Tenants *tenants, const Tenant *asking) {
    json_t *list = json_array();
    for (const Tenant *at = tenants->items; at < tenants->items + tenants->count; at++)
        if (asking->is_operator || at == asking)
            json_array_append_new(list,
                                  json_pack("{ss sb so}", "name", at->name, "operator",
                                            at->is_operator, "load", ledger_to_json(&at->account)));
    return list;
}

static json_t *list_pools(const Engine *engine) {
    json_t *list = json_array();
    PoolStats pool;
    for (size_t i = 0; pool_stats(engine, i, &pool); i++)
        json_array_append_new(
            list,
            json_pack("{ss? si si si so so so so}", "language", pool.language, "ready", pool.ready,
                      "starting", pool.starting, "target", pool.target, "hits",
                      count_to_json(pool.hits), "misses", count_to_json(pool.misses), "expired",
                      count_to_json(pool.expired), "failures", count_to_json(pool.failures)));
    return list;
}

static json_t *describe_keeping(const AuditSettings *settings) {
    return json_pack("{ss so so}", "code", settings->keep_code ? "full" : "hash", "output_kb",
                     count_to_json(settings->output_bytes / KIB), "plots_kb",
                     count_to_json(settings->plot_bytes / KIB));
}

static json_t *describe_for_operator(const Service *service) {
    const Error *problem = &service->health.problem;
    return json_pack("{so so so}", "problem",
                     json_from_text(problem->code ? problem->message : NULL), "advice",
                     json_from_text(limiter_info(service->engine->limiter)->advice), "policy",
                     policy_to_json(service->config->ceiling->policy, POLICY_REDACTED));
}

json_t *overview_to_json(const Service *service, const Tenant *tenant) {
    json_t *overview = json_pack(
        "{ss ss sb ss so so so so so}", "version", HUTCH_VERSION, "token", tenant->name, "operator",
        tenant->is_operator, "status", service_status(service), "isolation",
        json_deep_copy(service->health.isolation) ?: json_null(), "load",
        ledger_to_json(&service->admission.account), "tokens",
        list_tokens(&service->config->tenants, tenant), "pools", list_pools(service->engine),
        "audit", describe_keeping(audit_settings(service->engine->audit)));
    json_object_update_new(overview, tenant->is_operator
                                         ? describe_for_operator(service)
                                         : json_pack("{sn sn sn}", "problem", "advice", "policy"));
    return overview;
}
