/* Finding, showing, changing and ending sandboxes. */
#include "base/alloc.h"
#include "base/clock.h"
#include "server/core/json_field.h"
#include "server/core/saved.h"
#include "server/core/work/exposure.h"
#include "server/e2b/control/pending.h"
#include "server/e2b/control/routes.h"
#include "server/e2b/lifecycle.h"
#include "server/e2b/network.h"
#include "server/http/await.h"

static bool is_between_states(const Call *call) {
    const Box *box;
    TAILQ_FOREACH (box, &call->service->boxes, link) {
        if (box->tenant != call->tenant || !box->notes ||
            !streq(sandbox_id(box->sandbox), call->params[0]))
            continue;
        const E2bSandbox *e2b = e2b_sandbox_of(box);
        return !e2b || e2b->startup || box->is_in_transition;
    }
    return false;
}

bool e2b_find_named(Call *call, Named *out) {
    const char *id = call->params[0];
    Error error;
    if (is_between_states(call)) {
        e2b_put_off(call);
        return false;
    }
    if (e2b_sandbox_find(call->service, call->tenant, id, &out->e2b, &error) < 0 &&
        e2b_saved_find(call->service, &call->tenant, id, &out->saved, &error) < 0) {
        e2b_fail(call, &error);
        return false;
    }
    call_set_id(call, id);
    return true;
}

void named_clear(Named *named) {
    snapshot_unref(named->saved);
}

E2bSandbox *e2b_named_in_memory(Call *call) {
    cleanup_named Named named = {0};
    if (e2b_find_named(call, &named) && named.saved)
        e2b_fail(call, &E2B_PAUSED);
    return named.e2b;
}

int e2b_read_timeout(const Call *call, double *seconds, Error *error) {
    const Config *config = call->service->config;
    *seconds = config->ttl_s;
    if (!json_is_object(call->json))
        return fail(error, EINVAL, "the body must be a JSON object");
    TRY(json_field_number(call->json, "timeout", 0, 1e18, seconds, error));
    if (*seconds > config->max_ttl_s)
        return fail(error, EINVAL, "the timeout is over the server's \"max_ttl_s\" of %g seconds",
                    config->max_ttl_s);
    /* To a box, 0 would mean no end. */
    *seconds = MAX(*seconds, 0.001);
    return 0;
}

static json_t *time_to_json(double seconds) {
    char text[TIMESTAMP_SIZE];
    return json_string(timestamp_format(seconds, text));
}

/* What a sandbox in memory and one that is saved both have. */
typedef struct Facts {
    const char *id;
    json_t *notes, *metadata, *policy;
    double created, ends;
    const char *pause_mode; /* NULL while it runs */
} Facts;

static json_int_t size_at(const Facts *facts, const char *key) {
    return (json_int_t)MAX(json_number_value(json_object_get(facts->policy, key)), 1);
}

static json_t *describe(const Facts *facts) {
    const json_t *notes = facts->notes, *paused_at = json_object_get(notes, "paused_at");
    const char *template = json_text_at(notes, "template");
    bool is_kept = facts->pause_mode && paused_at;
    double expires = is_kept ? e2b_retention_end(notes) : 0;
    json_t *info = json_pack(
        "{ss ss ss ss ss sI sI sI ss so so sO}", "sandboxID", facts->id, "clientID", "hutch",
        "templateID", template, "alias", template, "envdVersion", ENVD_VERSION, "cpuCount",
        size_at(facts, "cpus"), "memoryMB", size_at(facts, "memory_mb"), "diskSizeMB",
        size_at(facts, "disk_mb"), "state", facts->pause_mode ? "paused" : "running", "startedAt",
        time_to_json(facts->created), "endAt",
        time_to_json(is_kept ? json_number_value(paused_at) : facts->ends), "metadata",
        facts->metadata);
    json_object_update_new(
        info, json_pack("{s{ss sb} ss* sO? so?}", "lifecycle", "onTimeout",
                        json_is_true(json_object_get(notes, "auto_pause")) ? "pause" : "kill",
                        "autoResume", json_is_true(json_object_get(notes, "auto_resume")),
                        "pauseMode", facts->pause_mode, "pausedRetentionSeconds",
                        json_object_get(notes, "retention_s"), "expiresAt",
                        expires > 0 ? time_to_json(expires) : NULL));
    return info;
}

json_t *e2b_sandbox_to_json(const E2bSandbox *e2b) {
    const Box *box = e2b->box;
    return describe(&(Facts){sandbox_id(box->sandbox), box->notes, box->metadata, box->shown_policy,
                             box->created, box->expires, e2b_is_paused(e2b) ? "full" : NULL});
}

json_t *e2b_saved_to_json(const json_t *record) {
    const json_t *shown = json_object_get(record, "sandbox");
    double created = json_number_value(json_object_get(record, "sandbox_created"));
    return describe(&(Facts){json_text_at(shown, "id"), json_object_get(record, "notes"),
                             json_object_get(shown, "metadata"), json_object_get(shown, "policy"),
                             created, created, "filesystem"});
}

/* Without a domain, a client that lacks E2B_SANDBOX_URL would send the tokens to E2B's servers. */
static json_t *with_keys(const Call *call, const json_t *notes, json_t *info) {
    cleanup_free char *domain =
        exposure_domain(call->service->config, http_get(&call->head, "Host"));
    json_object_update_new(info,
                           json_pack("{ss ss ss}", "domain", domain, "envdAccessToken",
                                     json_text_at(notes, "access_token"), "trafficAccessToken",
                                     json_text_at(notes, "traffic_token")));
    return info;
}

json_t *e2b_keys_to_json(const Call *call, const E2bSandbox *e2b) {
    return with_keys(call, e2b->box->notes, e2b_sandbox_to_json(e2b));
}

/* Older clients connect by this, so it has the tokens too. */
void e2b_info(Call *call) {
    cleanup_named Named named = {0};
    if (!e2b_find_named(call, &named))
        return;
    const json_t *notes =
        named.e2b ? named.e2b->box->notes : json_object_get(named.saved->record, "notes");
    json_t *info =
        named.e2b ? e2b_sandbox_to_json(named.e2b) : e2b_saved_to_json(named.saved->record);
    json_object_update_new(info, json_pack("{so* sO*}", "network",
                                           e2b_network_to_json(json_object_get(notes, "network")),
                                           "allowInternetAccess",
                                           json_object_get(notes, "allow_internet_access")));
    call_reply_json(call, 200, with_keys(call, notes, info));
}

static int set_timeout(const Call *call, E2bSandbox *e2b, Error *error) {
    double seconds;
    TRY(json_field_require(call->json, "timeout", error));
    TRY(e2b_read_timeout(call, &seconds, error));
    e2b_set_life(e2b, seconds);
    return 0;
}

/* An update is of outward traffic. It leaves the ports as private as they were. */
static void note_network(E2bSandbox *e2b, json_t *given) {
    static const char *const inward[] = {"allowPublicTraffic", "maskRequestHost",
                                         "exposeLocalhostPorts"};
    json_t *notes = e2b->box->notes, *options = json_copy(given);
    for (size_t i = 0; i < COUNT(inward); i++)
        if (!json_field_get(options, inward[i]))
            json_object_set(options, inward[i],
                            json_object_get(json_object_get(notes, "network"), inward[i]));
    json_object_set_new(notes, "network", options);
    json_object_del(notes, "allow_internet_access");
    json_object_set(notes, "allow_internet_access", json_field_get(given, "allow_internet_access"));
    json_object_del(e2b->box->asked, "network");
    e2b_sandbox_recharge(e2b);
}

static int set_network(const Call *call, E2bSandbox *e2b, Error *error) {
    const Ceiling *ceiling = call->service->config->ceiling;
    Sandbox *sandbox = e2b->box->sandbox;
    cleanup(policy_unref_p) Policy *policy = policy_copy(ceiling->policy);
    TRY(e2b_apply_network(ceiling, call->json, call->json, policy, error));
    TRY(charge_check(&e2b->charge, cost_of_json(call->json), error));
    if (e2b_has_network(ceiling))
        TRY(sandbox_set_network(sandbox, &policy->network, error));
    note_network(e2b, call->json);
    return 0;
}

static void change(Call *call, int (*apply)(const Call *call, E2bSandbox *e2b, Error *error)) {
    E2bSandbox *e2b = e2b_named_in_memory(call);
    Error error = E2B_PAUSED;
    if (e2b && (e2b_is_paused(e2b) || apply(call, e2b, &error) < 0))
        e2b_fail(call, &error);
    else if (e2b)
        call_reply(call, 204, NULL, NULL, 0);
}

void e2b_set_timeout(Call *call) {
    change(call, set_timeout);
}

void e2b_set_network(Call *call) {
    change(call, set_network);
}

static void delete_saved(Call *call, Snapshot *saved) {
    Error error;
    if (saved_delete(call->service->engine, call->tenant, saved, &error) < 0)
        e2b_fail(call, &error);
    else
        call_reply(call, 204, NULL, NULL, 0);
    snapshot_unref(saved);
    session_sweep_snapshots(call->service->engine);
}

/* One that is open is ended at once, whatever it is in the middle of. */
void e2b_kill(Call *call) {
    Named named = {0};
    if (e2b_sandbox_find(call->service, call->tenant, call->params[0], &named.e2b, NULL) < 0 &&
        !e2b_find_named(call, &named))
        return;
    if (named.e2b)
        await_box_end(call, named.e2b->box);
    else
        delete_saved(call, named.saved);
}
