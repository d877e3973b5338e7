/* A box is counted and audited from its creation until its sandbox has gone, and its struct lasts
 * until it has both gone and been released. */
#include "server/core/box.h"

#include <stdio.h>

#include "backend/level.h"
#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/random.h"
#include "policy/field.h"
#include "run/result.h"
#include "server/core/log.h"
#include "server/core/saved.h"
#include "wire/places.h"

static void free_if_unused(Box *box) {
    if (box->holds > 0 || !box->gone)
        return;
    session_unref(box->session);
    json_decref(box->asked);
    json_decref(box->notes);
    free(box->disk_path);
    json_decref(box->metadata);
    json_decref(box->shown_policy);
    strv_clear(&box->packages);
    event_free(box->timer);
    free(box);
}

/* Seconds from now to the end of a TTL that starts now, or to the level's limit if that is sooner.
 */
static double time_left(const Box *box) {
    unsigned lifetime_s = level_lifetime_s(sandbox_policy(box->sandbox));
    return lifetime_s ? MIN(box->ttl_s, box->started + lifetime_s - clock_unix()) : box->ttl_s;
}

static void restart_clock(Box *box) {
    bool runs = box->ttl_s > 0 && !box->end_reason && (box->fixed_end || !box->is_in_use);
    box->expires = runs ? clock_unix() + time_left(box) : 0;
    if (runs)
        timer_set(box->timer, MAX(time_left(box), 0) * 1000);
    else
        event_del(box->timer);
}

static void audit_end(Box *box, const Error *why) {
    Usage usage;
    Error error;
    sandbox_usage(box->sandbox, &usage);
    cleanup_json json_t *fields = json_pack(
        "{ss ss so sI sI sI}", "who", box->tenant->name, "status", box->end_reason, "error",
        json_from_text(why ? why->message : NULL), "duration_ms",
        (json_int_t)((clock_unix() - box->created) * 1000), "cpu_ms", (json_int_t)usage.cpu_ms,
        "memory_peak_mb", (json_int_t)(usage.memory_peak_bytes / MIB));
    if (audit_append(box->service->engine->audit, "end", sandbox_id(box->sandbox), fields, &error) <
        0)
        log_message("error", "cannot record the end of %s: %s", sandbox_id(box->sandbox),
                    error.message);
}

/* Unless the sandbox is to go on, in which case what replaces the disk takes its link. */
static void release_disk(Box *box) {
    bool goes_on =
        box->session->is_replaced || (box->service->draining && !streq(box->end_reason, "deleted"));
    if (!box->disk)
        return;
    if (!goes_on)
        snapshot_unlink(box->disk);
    snapshot_unref(TAKE(box->disk));
    session_sweep_snapshots(box->service->engine);
}

static void on_ready(void *arg) {
    Box *box = arg;
    const Snapshot *from = box->session->origin.from;
    Error error;
    if (box->disk && sandbox_isolation(box->sandbox)->on_disk &&
        saved_publish_disk(box->disk, box->session, box_to_record(box, true), &error) < 0)
        sandbox_fail(box->sandbox, &error);
    else if (from && json_object_get(from->record, "sandbox"))
        snapshot_unlink(from);
}

static void on_gone(void *arg, const Error *why) {
    Box *box = box_hold(arg);
    Service *service = box->service;
    box->end_reason = box->end_reason ?: "failed";
    box->gone = true;
    audit_unwait(&box->record);
    usage_history_free(TAKE(box->usage));
    if (why && why->kind != ERROR_INSTALL_FAILED)
        health_doubt(&service->health);
    sandbox_unwatch(box->sandbox, &box->watcher);
    TAILQ_REMOVE(&service->boxes, box, link);
    admission_release(&service->admission, box->tenant, &box->promise);
    admission_remove_sandbox(&service->admission, box->tenant);
    charge_clear(&box->charge);
    restart_clock(box);
    audit_end(box, why);
    release_disk(box);
    if (box->notes)
        snprintf(service->ended[service->ended_count++ % COUNT(service->ended)], ID_SIZE, "%s",
                 sandbox_id(box->sandbox));
    if (box->extension_free)
        box->extension_free(TAKE(box->extension));
    box_release(box);
}

/* Whoever left a process running is told why it has gone, when they next ask. */
static void on_expired(evutil_socket_t fd, short what, void *arg) {
    Box *box = arg;
    Service *service = box->service;
    if (box->expire && box->expire(box))
        return;
    if (box->pauses_on_expiry && service->put_away) {
        service->put_away(box);
        return;
    }
    if (box->passive_holds > 0) {
        Expiry *expiry = &service->expiries[service->expiry_count++ % COUNT(service->expiries)];
        *expiry = (Expiry){box->tenant, .ttl_s = box->ttl_s};
        snprintf(expiry->id, sizeof expiry->id, "%s", sandbox_id(box->sandbox));
    }
    box_end(box, "expired");
}

/* For one that goes on from its saved files. Programs tell by the boot id that the process ids and
 * locks in those are of an earlier life. A container's engine would refuse the mount. */
static void renew_boot_id(const Service *service, const Policy *policy, Layout *tools) {
    const Backend *backend;
    char line[UUID_SIZE + 1] = "";
    if (backend_choose(policy, service->engine->limiter, false, &backend, &(Error){0}) < 0 ||
        !backend->takes_snapshot)
        return;
    random_uuid(line);
    line[UUID_SIZE - 1] = '\n';
    layout_add_text(tools, SANDBOX_PROC "/sys/kernel/random/boot_id", line);
}

static int open_session(Service *service, const Tenant *tenant, const BoxSpec *spec,
                        const char *disk, Session **out, Error *error) {
    cleanup(layout_clear) Layout tools = {0};
    if (spec->id && spec->notes)
        renew_boot_id(service, spec->policy, &tools);
    SessionSpec wanted = {.plan = {spec->policy, .long_lived = true,
                                   .network_changes = spec->network_changes, .tools = &tools},
                          .packages = &spec->packages,
                          .id = spec->id,
                          .origin.disk_folder = disk,
                          .who = tenant->name,
                          .from = spec->from};
    SandboxSupplier *pools = service->engine->pools;
    bool is_usual = !spec->id && !spec->from && !disk && spec->packages.count == 0;
    *out = pools && is_usual ? pools->take_long_lived(pools, spec->policy, spec->network_changes)
                             : NULL;
    if (!*out && session_new(service->engine, &wanted, out, error) < 0)
        return error->kind == ERROR_DENIED ? -error->code : box_start_failure(error, error);
    cleanup_json json_t *fields =
        json_pack("{ss so sf}", "who", tenant->name, "policy",
                  policy_to_json(spec->policy, POLICY_REDACTED), "ttl_s", spec->ttl_s);
    if (spec->from)
        json_object_set_new(fields, "snapshot", json_string(spec->from->id));
    if (audit_append(service->engine->audit, "sandbox", sandbox_id((*out)->sandbox), fields,
                     error) < 0) {
        session_unref(*out);
        return box_start_failure(error, error);
    }
    return 0;
}

static void on_recorded(void *arg, const Error *why) {
    Box *box = arg;
    if (why)
        sandbox_fail(box->sandbox, why);
    else
        session_start(box->session);
}

/* Host paths, pinned addresses and the sources of secrets are the operator's business. */
static json_t *policy_for_client(const Policy *policy) {
    json_t *shown = policy_to_json(policy, POLICY_REDACTED);
    FIELD_FOREACH (field) {
        const char *dot = strchr(field->key, '.');
        if (field->type->narrow)
            continue;
        if (dot)
            json_object_del(json_object_getn(shown, field->key, dot - field->key), dot + 1);
        else
            json_object_del(shown, field->key);
    }
    return shown;
}

/* The server's own policy is the same for all of its boxes, and no client can make it larger. */
static uint64_t cost_of_box(const Service *service, const Policy *policy, json_t *shown_policy,
                            json_t *metadata) {
    return (policy == service->config->ceiling->policy ? 0 : 2 * cost_of_json(shown_policy)) +
           (json_object_size(metadata) ? cost_of_json(metadata) : 0);
}

static int count_kept(Service *service, const Tenant *tenant, Error *error) {
    int count = saved_list(tenant, NULL, error);
    TRY(count);
    const Box *box;
    TAILQ_FOREACH (box, &service->boxes, link)
        count += box->tenant == tenant && !box->disk && (box->persists || box->pauses_on_expiry);
    return count;
}

int box_check_room_to_save(Service *service, const Tenant *tenant, Error *error) {
    uint64_t most = saved_quota(service->config, tenant).count;
    int count = count_kept(service, tenant, error);
    TRY(count);
    /* Well before those that have lapsed would fill the quota. */
    if ((uint64_t)count > most / 2)
        saved_unlink_lapsed(service->engine, tenant);
    return (uint64_t)count < most ? 0
                                  : fail_as(error, ERROR_DENIED,
                                            "this token keeps %d sandboxes, which is all that "
                                            "\"snapshots\" allows; delete one",
                                            count);
}

static int check_state(Service *service, const Tenant *tenant, const BoxSpec *spec, Error *error) {
    TRY(spec->from ? origin_check(spec->from, spec->policy, error) : 0);
    if (spec->id || spec->is_replacement || !(spec->persists || spec->pauses_on_expiry))
        return 0;
    return box_check_room_to_save(service, tenant, error);
}

int box_create(Service *service, Tenant *tenant, const BoxSpec *spec, Box **out, Error *error) {
    Promise promise = {.memory_mb = spec->policy->memory_mb, .lasting = true};
    Session *session;
    cleanup_json json_t *shown_policy = policy_for_client(spec->policy);
    Charge charge = {&tenant->budget, .lasts = true};
    uint64_t cost = cost_of_box(service, spec->policy, shown_policy, spec->metadata);
    TRY(service_check_open(service, error));
    TRY(check_state(service, tenant, spec, error));
    cleanup(snapshot_unref_p) Snapshot *disk = NULL;
    cleanup_free char *disk_path = NULL;
    if (spec->persists && spec->policy->on_disk)
        TRY(saved_make_disk(service->engine, &disk, &disk_path, error));
    if (!spec->is_replacement)
        TRY(charge_check(&charge, cost, error));
    TRY(admission_add_sandbox(&service->admission, tenant, &promise, spec->is_replacement, error));
    int result = open_session(service, tenant, spec, disk_path, &session, error);
    if (result < 0) {
        if (error->kind != ERROR_DENIED)
            health_doubt(&service->health);
        admission_remove_sandbox(&service->admission, tenant);
        return result;
    }
    Box *box = *out = NEW(Box);
    *box = (Box){
        .service = service,
        .tenant = tenant,
        .session = session,
        .sandbox = session->sandbox,
        .metadata = spec->metadata ? json_incref(spec->metadata) : json_object(),
        .shown_policy = TAKE(shown_policy),
        .charge = charge,
        .created = clock_unix(),
        .started = clock_unix(),
        .fixed_end = spec->fixed_end,
        .holds = 1,
        .is_in_use = true,
        .promise = promise,
        .asked = json_is_object(spec->asked) ? json_copy(spec->asked) : json_object(),
        .persists = spec->persists,
        .pauses_on_expiry = spec->pauses_on_expiry,
        .disk = TAKE(disk),
        .disk_path = TAKE(disk_path),
        .notes = json_copy(spec->notes),
        .watcher = {.ready = on_ready, .gone = on_gone, .arg = box},
        .record = {on_recorded, box},
        .timer = timer_new(service->base, on_expired, box),
    };
    charge_add(&box->charge, cost);
    TAILQ_INIT(&box->processes);
    box->usage = usage_history_new(box->sandbox);
    TAILQ_INIT(&box->background);
    strv_extend(&box->packages, &spec->packages);
    sandbox_watch(box->sandbox, &box->watcher);
    TAILQ_INSERT_TAIL(&service->boxes, box, link);
    box_set_ttl(box, spec->ttl_s);
    if (spec->extend)
        spec->extend(box, spec);
    service->metrics.sandboxes_created++;
    if (!audit_wait(service->engine->audit, &box->record))
        session_start(session);
    return 0;
}

bool box_is_open(const Box *box) {
    return !box->end_reason && sandbox_state(box->sandbox) == SANDBOX_READY;
}

int box_find(Service *service, const Tenant *tenant, const char *id, Box **out, Error *error) {
    Box *box;
    TAILQ_FOREACH (box, &service->boxes, link) {
        if ((!tenant || box->tenant == tenant) && streq(sandbox_id(box->sandbox), id) &&
            box_is_open(box)) {
            *out = box;
            return 0;
        }
    }
    for (const Expiry *at = service->expiries; at < service->expiries + COUNT(service->expiries);
         at++)
        if (tenant && at->tenant == tenant && streq(at->id, id))
            return fail_as(error, ERROR_SANDBOX_GONE, EXPIRY_SENTENCE, at->ttl_s);
    return fail_as(error, ERROR_SANDBOX_GONE,
                   "there is no sandbox \"%.80s\"; it may have expired or been deleted", id);
}

int box_start_failure(const Error *why, Error *error) {
    if (why && why->kind == ERROR_INSTALL_FAILED)
        return fail_as(error, ERROR_INSTALL_FAILED, "%s", why->message);
    return fail_as(error, ERROR_UNAVAILABLE, "the sandbox did not start: %s",
                   why ? why->message : "it was ended first");
}

static void note_use(Box *box) {
    bool was_in_use = box->is_in_use;
    box->is_in_use = box->holds > box->passive_holds;
    if (box->is_in_use != was_in_use && !box->fixed_end)
        restart_clock(box);
}

Box *box_hold(Box *box) {
    box->holds++;
    note_use(box);
    return box;
}

void box_release(Box *box) {
    if (!box)
        return;
    box->holds--;
    note_use(box);
    free_if_unused(box);
}

void box_count_passive(Box *box, int change) {
    box->passive_holds += change;
    note_use(box);
}

void box_touch(Box *box) {
    if (!box->fixed_end)
        restart_clock(box);
}

int box_set_rules(Box *box, json_t *allow, Error *error) {
    cleanup(policy_unref_p) Policy *policy = NULL;
    if (json_is_heavy(allow))
        return fail(error, EMSGSIZE, "network.allow is over 64 KiB");
    TRY(policy_narrow_rules(box->service->config->ceiling, sandbox_policy(box->sandbox), allow,
                            &policy, error));
    TRY(sandbox_set_rules(box->sandbox, &policy->network, error));
    json_t *network = json_copy(json_object_get(box->asked, "network"));
    network = json_is_object(network) ? network : json_object();
    json_object_set(network, "allow", allow);
    json_object_set_new(box->asked, "network", network);
    json_decref(box->shown_policy);
    box->shown_policy = policy_for_client(policy);
    return 0;
}

int box_promise_memory(Box *box, Error *error) {
    if (!box_is_open(box))
        return fail_as(error, ERROR_SANDBOX_GONE, "the sandbox has ended");
    TRY(sandbox_check_running(box->sandbox, error));
    return admission_promise(&box->service->admission, box->tenant, &box->promise, error);
}

int box_set_metadata(Box *box, json_t *metadata, Error *error) {
    uint64_t cost =
        cost_of_box(box->service, sandbox_policy(box->sandbox), box->shown_policy, metadata);
    if (cost > box->charge.size)
        TRY(charge_check(&box->charge, cost - box->charge.size, error));
    charge_clear(&box->charge);
    charge_add(&box->charge, cost);
    json_decref(box->metadata);
    box->metadata = json_incref(metadata);
    return 0;
}

void box_set_ttl(Box *box, double ttl_s) {
    bool must_end = sandbox_policy(box->sandbox)->level >= LEVEL_MEDIUM;
    box->ttl_s = ttl_s == 0 && must_end ? box->service->config->ttl_s : ttl_s;
    restart_clock(box);
}

void box_end(Box *box, const char *reason) {
    if (box->end_reason)
        return;
    box->end_reason = reason;
    restart_clock(box);
    sandbox_kill(box->sandbox);
}

/* Being saved and resumed does not change where it came from. */
static json_t *origin_to_json(const Snapshot *from) {
    const json_t *saved = from ? json_object_get(from->record, "sandbox") : NULL;
    if (!from || saved)
        return json_deep_copy(json_object_get(saved, "origin"));
    return json_pack("{ss so?}", "snapshot", from->id, "sandbox",
                     json_deep_copy(json_object_get(from->record, "taken_of")));
}

json_t *box_to_json(const Box *box) {
    char created[TIMESTAMP_SIZE], expires[TIMESTAMP_SIZE];
    /* While a call is going on, the TTL has yet to start. */
    double end = box->expires ? box->expires : clock_unix() + time_left(box);
    return json_pack(
        "{ss ss ss sf sO sO so ss sb ss so?}", "id", sandbox_id(box->sandbox), "created_at",
        timestamp_format(box->created, created), "expires_at", timestamp_format(end, expires),
        "ttl_s", box->ttl_s, "metadata", box->metadata, "policy", box->shown_policy, "isolation",
        isolation_to_json(sandbox_isolation(box->sandbox)), "state",
        sandbox_check_running(box->sandbox, NULL) < 0 ? "paused" : "running", "persist",
        box->persists, "on_expiry", box->pauses_on_expiry ? "pause" : "delete", "origin",
        origin_to_json(box->session->origin.from));
}

json_t *box_to_record(const Box *box, bool in_place) {
    json_t *record = json_pack("{so sO so}", "policy", json_copy(box->asked), "metadata",
                               box->metadata, "packages", json_from_strv(&box->packages));
    if (!in_place)
        return record;
    json_t *shown = box_to_json(box);
    json_object_update_new(shown, json_pack("{ss sn}", "state", "paused", "expires_at"));
    json_object_update_new(record,
                           json_pack("{ss so so sf}", "who", box->tenant->name, "link",
                                     json_sprintf(SAVED_SANDBOX "%s", sandbox_id(box->sandbox)),
                                     "sandbox", shown, "sandbox_created", box->created));
    if (box->notes)
        json_object_set_new(record, "notes", json_copy(box->notes));
    if (box->delete_at > 0)
        json_object_set_new(record, "delete_at", json_real(box->delete_at));
    return record;
}

BoxSpec box_spec_of(const Box *box) {
    return (BoxSpec){.policy = sandbox_policy(box->sandbox),
                     .packages = box->packages,
                     .ttl_s = box->ttl_s,
                     .fixed_end = box->fixed_end,
                     .metadata = box->metadata,
                     .asked = box->asked,
                     .persists = box->persists,
                     .pauses_on_expiry = box->pauses_on_expiry};
}
