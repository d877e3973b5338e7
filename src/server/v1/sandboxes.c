/* Creating, showing, changing, resetting and deleting long-lived sandboxes. */
#include "base/alloc.h"
#include "server/core/json_field.h"
#include "server/core/oversight/operator.h"
#include "server/core/saved.h"
#include "server/core/work/reset.h"
#include "server/http/await.h"
#include "server/http/offload.h"
#include "server/http/reading.h"
#include "server/v1/routes.h"

Tenant *route_box_or_saved(Call *call, Box **box, Snapshot **saved) {
    Error error, ignored;
    const char *id = call->params[0];
    const Tenants *among =
        call->sees_all ? &call->service->config->tenants : &(Tenants){call->tenant, 1};
    Tenant *owner = NULL;
    if (box_find(call->service, call->sees_all ? NULL : call->tenant, id, box, &error) < 0 &&
        operator_open_saved(among, id, saved, &owner, &ignored) < 0) {
        call_fail(call, &error);
        return NULL;
    }
    call_set_id(call, id);
    return *box ? (*box)->tenant : owner;
}

Box *route_box(Call *call) {
    Box *box = NULL;
    cleanup(snapshot_unref_p) Snapshot *saved = NULL;
    if (route_box_or_saved(call, &box, &saved) && saved)
        call_refuse(call, 409, "conflict", "the sandbox is paused; resume it first");
    return box;
}

static int read_ttl(const Call *call, double *ttl_s, Error *error) {
    double max = call->service->config->max_ttl_s;
    TRY(json_field_number(call->json, "ttl_s", 0.001, 1e9, ttl_s, error));
    if (*ttl_s > max)
        return fail_as(error, ERROR_DENIED, "\"ttl_s\" is over the server's \"max_ttl_s\" of %g",
                       max);
    return 0;
}

static int read_spec(const Call *call, BoxSpec *spec, Error *error) {
    const json_t *body = call->json;
    TRY(json_fields_check(
        body, "the body",
        KEYS("policy", "packages", "ttl_s", "metadata", "snapshot", "persist", "on_expiry"),
        error));
    const char *on_expiry = "delete";
    TRY(json_field_bool(body, "persist", &spec->persists, error));
    TRY(json_field_string(body, "on_expiry", &on_expiry, error));
    spec->pauses_on_expiry = streq(on_expiry, "pause");
    if (!spec->pauses_on_expiry && !streq(on_expiry, "delete"))
        return fail(error, EINVAL, "\"on_expiry\" must be \"delete\" or \"pause\"");
    TRY(request_snapshot_packages(call->service, spec->from, &spec->packages, error));
    TRY(read_ttl(call, &spec->ttl_s, error));
    TRY(request_metadata(body, &spec->metadata, error));
    return request_packages(call->service, body, &spec->packages, error);
}

static void reply_created(Call *call, Box *box) {
    cleanup_free char *location = xasprintf("/v1/sandboxes/%s", sandbox_id(box->sandbox));
    http_add(&call->reply, "Location", location);
    call_reply_json(call, 201, box_to_json(box));
}

static void create(Call *call, Box *none, RunRequest *request) {
    cleanup_json json_t *asked = json_object();
    json_object_update(asked,
                       request->from ? json_object_get(request->from->record, "policy") : NULL);
    json_object_update(asked, json_object_get(call->json, "policy"));
    BoxSpec spec = {.policy = request->policy,
                    .ttl_s = call->service->config->ttl_s,
                    .asked = asked,
                    .from = request->from};
    Error error;
    if (read_spec(call, &spec, &error) < 0)
        call_fail(call, &error);
    else
        await_new_box(call, &spec, reply_created);
    strv_clear(&spec.packages);
}

static int read_policy(Reading *reading, Error *error) {
    reading->asked = json_incref(json_field_get(reading->body, "policy"));
    return request_snapshot(reading->tenant, reading->body, &reading->request.from, &reading->asked,
                            error);
}

void route_create_sandbox(Call *call) {
    static const RequestReader reader = {read_policy, create, call_fail};
    call_read_request(call, NULL, &reader);
}

/* Takes `shown`. */
static json_t *with_owner(const Call *call, json_t *shown, const Tenant *owner) {
    if (call->sees_all)
        json_object_set_new(shown, "owner", json_string(owner->name));
    return shown;
}

typedef struct SavedList {
    const Tenants *tenants; /* NULL for those of `tenant` alone */
    const Tenant *tenant;
    json_t *list;
    Error error;
} SavedList;

static void list_saved(void *arg) {
    SavedList *saved = arg;
    Error error;
    if ((saved->tenants ? operator_list_saved(saved->tenants, saved->list, &error)
                        : saved_list(saved->tenant, saved->list, &error)) < 0)
        saved->error = error;
}

static void reply_with_list(Call *call, void *arg) {
    SavedList *saved = arg;
    const Box *box;
    if (saved->error.code) {
        call_fail(call, &saved->error);
        return;
    }
    TAILQ_FOREACH (box, &call->service->boxes, link)
        if ((call->sees_all || box->tenant == call->tenant) && box_is_open(box))
            json_array_append_new(saved->list, with_owner(call, box_to_json(box), box->tenant));
    call_reply_json(call, 200, json_pack("{so}", "sandboxes", TAKE(saved->list)));
}

static void saved_list_free(void *arg) {
    cleanup_free SavedList *saved = arg;
    json_decref(saved->list);
}

void route_list_sandboxes(Call *call) {
    static const Offload steps = {list_saved, reply_with_list, saved_list_free};
    SavedList *saved = NEW(SavedList);
    *saved = (SavedList){call->sees_all ? &call->service->config->tenants : NULL, call->tenant,
                         json_array()};
    call_offload(call, call->sees_all, &steps, saved);
}

void route_get_sandbox(Call *call) {
    Box *box = NULL;
    cleanup(snapshot_unref_p) Snapshot *saved = NULL;
    const Tenant *owner = route_box_or_saved(call, &box, &saved);
    if (!owner)
        return;
    json_t *shown =
        saved ? json_deep_copy(json_object_get(saved->record, "sandbox")) : box_to_json(box);
    call_reply_json(call, 200, with_owner(call, shown, owner));
}

static int change_rules(const Call *call, Box *box, Error *error) {
    const json_t *policy = json_field_get(call->json, "policy"),
                 *network = json_field_get(policy, "network");
    json_t *allow = json_field_get(network, "allow");
    if (policy && (!allow || json_object_size(policy) + json_object_size(network) != 2))
        return fail(error, EINVAL,
                    "of a running sandbox's policy, only network.allow can be changed");
    return policy ? box_set_rules(box, allow, error) : 0;
}

static int update(const Call *call, Box *box, Error *error) {
    double ttl_s = box->ttl_s;
    json_t *metadata = NULL;
    TRY(json_fields_check(call->json, "the body", KEYS("ttl_s", "metadata", "policy"), error));
    TRY(read_ttl(call, &ttl_s, error));
    TRY(request_metadata(call->json, &metadata, error));
    TRY(change_rules(call, box, error));
    if (metadata)
        TRY(box_set_metadata(box, metadata, error));
    box_set_ttl(box, ttl_s);
    return 0;
}

void route_update_sandbox(Call *call) {
    Error error;
    Box *box = route_box(call);
    if (box && update(call, box, &error) < 0)
        call_fail(call, &error);
    else if (box)
        call_reply_json(call, 200, box_to_json(box));
}

static void on_reset(void *arg, Box *fresh, const Error *why) {
    Call *call = arg;
    if (why)
        call_fail(call, why);
    else if (!call->client)
        box_end(fresh, "abandoned");
    else
        reply_created(call, fresh);
}

static void on_reset_over(void *arg) {
    reset_free(arg);
}

void route_reset_sandbox(Call *call) {
    static const CallHandler handler = {.over = on_reset_over};
    Error error;
    Reset *reset;
    Box *box = route_box(call);
    if (box && reset_start(box, on_reset, call, &reset, &error) < 0)
        call_fail(call, &error);
    else if (box)
        call_attach(call, &handler, reset);
}

void route_delete_sandbox(Call *call) {
    Error error;
    Box *box = NULL;
    Snapshot *saved = NULL;
    const Tenant *owner = route_box_or_saved(call, &box, &saved);
    if (!owner)
        return;
    if (box) {
        await_box_end(call, box);
        return;
    }
    if (saved_delete(call->service->engine, owner, saved, &error) < 0)
        call_fail(call, &error);
    else
        call_reply(call, 204, NULL, NULL, 0);
    snapshot_unref(saved);
    session_sweep_snapshots(call->service->engine);
}
