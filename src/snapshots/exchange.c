#include "snapshots/exchange.h"

#include "base/clock.h"
#include "base/random.h"
#include "snapshots/transfer.h"

/* A file may come from anybody. Of its policy it brings only what kind of sandbox it fits in, and
 * nothing that would give the code more of this host. */
static const char *const POLICY_KEYS[] = {
    "writable_root", "image", "user", "memory_mb", "cpus", "processes", "disk_mb", "storage", NULL};
static const char *const RECORD_KEYS[] = {
    "version",       "name",     "variables", "reason",
    "writable_root", "image",    "project",   "project_started_ns",
    "packages",      "contexts", NULL};

static json_t *select_keys(const json_t *object, const char *const *keys) {
    json_t *selected = json_object();
    for (; *keys; keys++)
        json_object_set(selected, *keys, json_object_get(object, *keys));
    return selected;
}

static json_t *portable_part(const json_t *record) {
    json_t *part = select_keys(record, RECORD_KEYS);
    json_object_set_new(part, "policy",
                        select_keys(json_object_get(record, "policy"), POLICY_KEYS));
    return part;
}

int exchange_export(const Snapshot *snapshot, int output, Error *error) {
    cleanup_json json_t *head = portable_part(snapshot->record);
    return transfer_export(snapshot, head, output, error);
}

int exchange_import(int input, const char *who, const char *name, Snapshot **out, Error *error) {
    cleanup(snapshot_unref_p) Snapshot *draft = NULL, *taken = NULL;
    cleanup_json json_t *head = NULL;
    char id[21], now[TIMESTAMP_SIZE];
    random_hex(id, sizeof id);
    TRY(name ? snapshot_check_name(name, error) : 0);
    TRY(snapshot_draft(id, &draft, error));
    TRY(transfer_import(draft, input, &head, error));
    if (!name && snapshot_check_name(json_text_at(head, "name"), NULL) == 0) {
        name = json_text_at(head, "name");
        if (snapshot_open(who, name, &taken, error) == 0)
            return fail(error, EEXIST, "there is a snapshot called %s already; give a NAME", name);
    }
    cleanup_json json_t *record = portable_part(head);
    json_object_update_new(
        record, json_pack("{ss ss? ss ss sI sI sb so}", "who", who, "name", name, "link",
                          name ?: id, "created_at", timestamp_format(clock_unix(), now), "size",
                          json_integer_value(json_object_get(head, "size")), "stored",
                          json_integer_value(json_object_get(head, "stored")), "variables",
                          json_is_true(json_object_get(head, "variables")), "reason",
                          json_from_text(json_c_string(json_object_get(head, "reason")))));
    json_object_set_new(record, "imported", json_true());
    TRY(snapshot_publish(draft, record, true, error));
    *out = TAKE(draft);
    return 0;
}
