/* Snapshots and forks. To the clients a snapshot is a template, whose id is NAME:default. */
#include "base/alloc.h"
#include "base/text.h"
#include "http/url.h"
#include "server/core/json_field.h"
#include "server/core/saved.h"
#include "server/e2b/control/pending.h"
#include "server/e2b/control/routes.h"
#include "server/e2b/lifecycle.h"
#include "server/e2b/templates/catalog.h"

#define E2B_FORKS_MAX 20

/* NULL if it has another tag than the default. */
static char *core_name(const char *id) {
    const char *tag = strchr(id, ':');
    return !tag || streq(tag + 1, DEFAULT_TAG) ? template_bare_name(id) : NULL;
}

int e2b_open_snapshot(const Tenant *tenant, const char *id, Snapshot **out, Error *error) {
    cleanup_free char *name = core_name(id);
    Error unwanted;
    return snapshot_open(tenant->name, name ?: id, out, error ?: &unwanted);
}

/* `name` is empty for none. */
static json_t *snapshot_to_json(const char *id, const char *name) {
    json_t *whole = json_sprintf("%s:" DEFAULT_TAG, name[0] ? name : id);
    return json_pack("{so so}", "snapshotID", whole, "names",
                     name[0] ? json_pack("[O]", whole) : json_array());
}

static void reply_taken(Pending *pending) {
    const json_t *summary = pending->reply;
    call_reply_json(pending->call, 201,
                    snapshot_to_json(json_text_at(summary, "id"), json_text_at(summary, "name")));
}

static int take_snapshot(Call *call, Box *box, Error *error) {
    const char *given = NULL;
    bool keeps_memory = true;
    TRY(json_fields_check(call->json, "the body", KEYS("name", "memory"), error));
    TRY(json_field_string(call->json, "name", &given, error));
    TRY(json_field_bool(call->json, "memory", &keeps_memory, error));
    cleanup_free char *name = given ? core_name(given) : NULL;
    if (given && !name)
        return e2b_not_offered("tags on snapshots", "put the tag in the name", error);
    cleanup_json json_t *build = NULL;
    if (name && template_find_build(call->tenant, name, &build, error) == 0)
        return fail(error, EEXIST, "a template is called \"%.100s\"; choose another name", name);
    TRY(transition_check(box, error));
    json_t *settings = json_object();
    e2b_copy_settings(settings, box->notes);
    Pending *pending = pending_new(call, reply_taken);
    pending->transition = transition_snapshot(box, name, pending_go_on, pending);
    transition_add_to_record(pending->transition, json_pack("{so}", "e2b", settings));
    if (!keeps_memory)
        transition_save_only_files(pending->transition);
    return 0;
}

static void reply_forked(Pending *pending) {
    json_t *list = json_array();
    for (size_t i = 0; i < pending->count; i++) {
        E2bSandbox *e2b = e2b_sandbox_of(pending->boxes[i]);
        e2b_set_life(e2b, pending->timeout_s);
        json_array_append_new(list,
                              json_pack("{so}", "sandbox", e2b_keys_to_json(pending->call, e2b)));
    }
    call_reply_json(pending->call, 201, list);
}

static int fork_box(Call *call, Box *box, Error *error) {
    uint64_t count = 1;
    double timeout_s;
    TRY(json_fields_check(call->json, "the body", KEYS("timeout", "count"), error));
    TRY(json_field_count(call->json, "count", 1, E2B_FORKS_MAX, &count, error));
    TRY(e2b_read_timeout(call, &timeout_s, error));
    TRY(transition_check(box, error));
    Pending *pending = pending_new(call, reply_forked);
    pending->timeout_s = timeout_s;
    pending->transition = transition_fork(box, count, pending_go_on, pending);
    transition_adapt(pending->transition, e2b_adapt_spec);
    return 0;
}

static void copy_box(Call *call, int (*copy)(Call *call, Box *box, Error *error)) {
    const E2bSandbox *e2b = e2b_named_in_memory(call);
    Error error;
    if (e2b && copy(call, e2b->box, &error) < 0)
        e2b_fail(call, &error);
}

void e2b_take_snapshot(Call *call) {
    copy_box(call, take_snapshot);
}

void e2b_fork(Call *call) {
    copy_box(call, fork_box);
}

static int collect_snapshots(const Tenant *tenant, const char *query, json_t *list, Error *error) {
    cleanup_free char *sandbox = url_query_get(query, "sandboxID");
    cleanup_free char *given = url_query_get(query, "name");
    cleanup_free char *name = given ? core_name(given) : NULL;
    cleanup_free char *start = xasprintf("%s=", tenant->name);
    cleanup_strv Strv links = {0};
    TRY(snapshot_links(start, &links, error));
    strv_sort(&links);
    STRV_FOREACH (link, &links) {
        cleanup(snapshot_unref_p) Snapshot *found = NULL;
        if (text_after(link, SAVED_SANDBOX) || (given && !streq(link, name ?: given)) ||
            snapshot_open_link(tenant->name, link, &found, error) < 0)
            continue;
        const json_t *record = found->record;
        if (!sandbox || streq(sandbox, json_text_at(record, "taken_of")))
            json_array_append_new(list, snapshot_to_json(found->id, json_text_at(record, "name")));
    }
    return 0;
}

void e2b_snapshots(Call *call) {
    e2b_reply_with_page(call, collect_snapshots);
}

static int delete_snapshot(const Call *call, Error *error) {
    cleanup(snapshot_unref_p) Snapshot *snapshot = NULL;
    TRY(e2b_open_snapshot(call->tenant, call->params[0], &snapshot, error));
    TRY(saved_delete_snapshot(call->service->engine, call->tenant, snapshot, error));
    snapshot_unref(TAKE(snapshot));
    session_sweep_snapshots(call->service->engine);
    return 0;
}

void e2b_delete_template(Call *call) {
    Error error;
    int result = template_delete(call->tenant, call->params[0], &error);
    if ((result == -ENOENT ? delete_snapshot(call, &error) : result) < 0)
        e2b_fail(call, &error);
    else
        call_reply(call, 204, NULL, NULL, 0);
}
