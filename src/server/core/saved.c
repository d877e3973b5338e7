#include "server/core/saved.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/loop/worker.h"
#include "base/path.h"
#include "confine/overlay.h"
#include "confine/writable_root.h"
#include "run/session/saving.h"
#include "wire/places.h"

static bool has_lapsed(const Snapshot *saved) {
    double end = json_number_value(json_object_get(saved->record, "delete_at"));
    if (end <= 0 || end > clock_unix())
        return false;
    snapshot_unlink(saved);
    return true;
}

int saved_open(const Tenant *tenant, const char *id, Snapshot **out, Error *error) {
    cleanup(snapshot_unref_p) Snapshot *saved = NULL;
    cleanup_free char *link = xasprintf(SAVED_SANDBOX "%s", id);
    int result = snapshot_open_link(tenant->name, link, &saved, error);
    if (result == -ENOENT ||
        (result == 0 && (json_object_get(saved->record, "live") || has_lapsed(saved))))
        return fail_as(error, ERROR_SANDBOX_GONE,
                       "there is no sandbox \"%.80s\"; it may have expired or been deleted", id);
    *out = TAKE(saved);
    return result;
}

int saved_list_as(const Tenant *tenant, SavedView *view, json_t *list, Error *error) {
    cleanup_free char *start = xasprintf("%s=" SAVED_SANDBOX, tenant->name);
    cleanup_strv Strv ids = {0};
    TRY(snapshot_links(start, &ids, error));
    for (size_t i = 0; list && i < ids.count && !task_is_cancelled(); i++) {
        cleanup(snapshot_unref_p) Snapshot *saved = NULL;
        if (saved_open(tenant, ids.items[i], &saved, error) == 0 && view)
            json_array_append_new(list, view(saved->record));
    }
    return (int)ids.count;
}

static json_t *shown_part(const json_t *record) {
    return json_incref(json_object_get(record, "sandbox"));
}

int saved_list(const Tenant *tenant, json_t *list, Error *error) {
    return saved_list_as(tenant, shown_part, list, error);
}

typedef struct Sweep {
    const Tenant *tenant;
    LIST_ENTRY(Sweep) link;
} Sweep;

static LIST_HEAD(, Sweep) sweeps;

static void open_each(void *arg) {
    cleanup_json json_t *none = json_array();
    saved_list_as(((Sweep *)arg)->tenant, NULL, none, &(Error){0});
}

static void on_swept(void *arg, bool cancelled) {
    cleanup_free Sweep *sweep = arg;
    LIST_REMOVE(sweep, link);
}

void saved_unlink_lapsed(const Engine *engine, const Tenant *tenant) {
    Sweep *sweep;
    LIST_FOREACH (sweep, &sweeps, link)
        if (sweep->tenant == tenant)
            return;
    sweep = NEW(Sweep);
    sweep->tenant = tenant;
    LIST_INSERT_HEAD(&sweeps, sweep, link);
    task_submit(engine->workers, tenant->name, open_each, on_swept, sweep);
}

int saved_update(Snapshot *saved, Error *error) {
    cleanup_json json_t *record = TAKE(saved->record);
    return snapshot_publish(saved, record, false, error);
}

int saved_delete(const Engine *engine, const Tenant *tenant, const Snapshot *saved, Error *error) {
    cleanup_json json_t *fields = json_pack("{ss ss}", "who", tenant->name, "status", "deleted");
    TRY(audit_append(engine->audit, "end",
                     json_text_at(json_object_get(saved->record, "sandbox"), "id"), fields, error));
    return snapshot_unlink(saved) ? 0 : fail_errno(error, "cannot remove the sandbox");
}

int saved_delete_snapshot(const Engine *engine, const Tenant *tenant, const Snapshot *snapshot,
                          Error *error) {
    cleanup_json json_t *fields = json_pack("{ss ss}", "who", tenant->name, "owner", tenant->name);
    TRY(audit_append(engine->audit, "snapshot_removed", snapshot->id, fields, error));
    return snapshot_unlink(snapshot) ? 0 : fail_errno(error, "cannot remove the snapshot");
}

SnapshotQuota saved_quota(const Config *config, const Tenant *tenant) {
    const SnapshotQuota *usual = &config->snapshots;
    return (SnapshotQuota){tenant->snapshots.count ?: usual->count,
                           tenant->snapshots.mb ?: usual->mb};
}

int saved_make_disk(Engine *engine, Snapshot **out, char **path, Error *error) {
    char id[ID_SIZE];
    engine_new_id(engine, id);
    TRY(snapshot_draft(id, out, error));
    *path = path_join((*out)->path, SNAPSHOT_DISK);
    return make_dirs(*path, 0700, error);
}

/* Where confine/rootfs.c has the files: an overlay's upper folder if there are bases. */
static json_t *list_copies(const Snapshot *disk, const Session *session) {
    json_t *copies = saving_list_changes(session);
    bool has_bases = session->origin.bases.count > 0,
         is_root = sandbox_policy(session->sandbox)->writable_root;
    json_array_append_new(copies, json_pack("{so ss sb ss?}", "from",
                                            json_sprintf("%s/" SNAPSHOT_DISK "%s", disk->path,
                                                         has_bases ? "/" OVERLAY_UPPER : ""),
                                            "to", SNAPSHOT_FILES, "over_bases", has_bases, "but",
                                            is_root ? "/" SNAPSHOT_FILES SANDBOX_RUN : NULL));
    if (is_root)
        json_array_append_new(
            copies, json_pack("{so ss}", "from",
                              json_sprintf("%s/" SNAPSHOT_DISK "/" WRITABLE_ROOT_RUN, disk->path),
                              "to", SNAPSHOT_FILES SANDBOX_RUN));
    return copies;
}

int saved_publish_disk(Snapshot *disk, const Session *session, json_t *record, Error *error) {
    static const char *const persistent[] = {"python", "javascript", "typescript",
                                             "bash",   "r",          "java"};
    const Origin *origin = &session->origin;
    cleanup_json json_t *whole = saving_describe(session);
    json_t *contexts = json_array();
    for (size_t i = 0; i < COUNT(persistent); i++)
        json_array_append_new(contexts,
                              json_pack("{ss sb ss}", "language", persistent[i], "is_default", true,
                                        "lost", "its server was killed"));
    json_object_update_new(whole, record);
    json_object_update_new(whole, json_pack("{so s{ss? so so}}", "contexts", contexts, "live",
                                            "origin", origin->from ? origin->from->id : NULL,
                                            "bases", json_from_strv(&origin->bases), "copies",
                                            list_copies(disk, session)));
    return snapshot_publish(disk, whole, false, error);
}
