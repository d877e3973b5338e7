#include "snapshots/catalog.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "store/store.h"
#include "store/tool/jail.h"
#include "store/tool/worker.h"
#include "store/tree.h"

#define SWEPT_AT_ONCE 200

/* An object of id to record. That is null for a draft, and false if it cannot be read. */
static int read_records(const char *data, json_t **out, Error *error) {
    cleanup_dir DIR *entries = opendir(data);
    *out = json_object();
    if (!entries)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot list %s", data);
    for (const char *id; (id = next_entry(entries));) {
        cleanup_free char *path = path_join(id, SNAPSHOT_RECORD);
        json_t *record = NULL;
        int result = store_read_record(dirfd(entries), path, &record, error);
        json_object_set_new(*out, id, record ?: result == -ENOENT ? json_null() : json_false());
    }
    return 0;
}

static int read_all_records(json_t **out, Error *error) {
    cleanup_free char *data = NULL;
    TRY(snapshots_path("data", &data, error));
    return read_records(data, out, error);
}

int catalog_list(const char *who, json_t **out, Error *error) {
    cleanup_json json_t *records = NULL;
    const char *id;
    json_t *record;
    TRY(read_all_records(&records, error));
    *out = json_array();
    json_object_foreach (records, id, record) {
        if (!snapshot_is_linked(id, record) || json_object_get(record, "sandbox") ||
            (who && !streq(who, json_text_at(record, "who"))))
            continue;
        json_t *summary = snapshot_summary(&(Snapshot){.id = (char *)id, .record = record});
        size_t at = json_array_size(*out);
        while (at > 0 && strcmp(json_text_at(json_array_get(*out, at - 1), "created_at"),
                                json_text_at(record, "created_at")) > 0)
            at--;
        if (!who)
            json_object_set(summary, "owner", json_object_get(record, "who"));
        json_array_insert_new(*out, at, summary);
    }
    return 0;
}

int catalog_measure(const char *who, const char *link, uint64_t *count, uint64_t *bytes,
                    Error *error) {
    cleanup_json json_t *records = NULL;
    const char *id;
    json_t *record;
    TRY(read_all_records(&records, error));
    *count = *bytes = 0;
    json_object_foreach (records, id, record) {
        if (!streq(who, json_text_at(record, "who")) || json_object_get(record, "live"))
            continue;
        *count += snapshot_is_linked(id, record) && !streq(link, json_text_at(record, "link"));
        *bytes += (uint64_t)json_integer_value(json_object_get(record, "stored"));
    }
    return 0;
}

/* The ids of those that are kept: by a link, or by lying beneath another, even one that is garbage
 * and goes first. A live disk lies over its origin. */
static json_t *find_kept(json_t *records) {
    json_t *kept = json_object(), *record;
    const char *id;
    json_object_foreach (records, id, record) {
        const json_t *lower = json_object_get(record, "lower");
        if (json_is_false(record) || snapshot_is_linked(id, record))
            json_object_set(kept, id, json_true());
        for (size_t i = 0; i < json_array_size(lower); i++)
            json_object_set(kept, json_c_string(json_array_get(lower, i)), json_true());
        json_object_set(kept, json_text_at(json_object_get(record, "live"), "origin"), json_true());
    }
    return kept;
}

static int remove_job(const void *arg, json_t **result, Error *error) {
    TRY(jail_enter_as_owner(error));
    STRV_FOREACH (path, (const Strv *)arg) {
        cleanup_free char *record = path_join(path, SNAPSHOT_RECORD);
        /* The record goes first, so that no part of a snapshot can pass for the whole. */
        unlink(record);
        int removed = tree_remove(AT_FDCWD, path);
        if (removed < 0 && removed != -ENOENT)
            return fail(error, -removed, "cannot remove %s: %s", path, strerror(-removed));
    }
    return 0;
}

/* Only a holder can give a snapshot its link. So what is still not kept once we have its lock never
 * will be. Returns how many it removed. */
static int sweep_some(const char *data, Error *error) {
    cleanup_json json_t *before = NULL, *after = NULL;
    cleanup_strv Strv locked = {0}, garbage = {0};
    int locks[SWEPT_AT_ONCE] = {0};
    const char *id;
    json_t *record;
    TRY(read_records(data, &before, error));
    cleanup_json json_t *kept_before = find_kept(before);
    json_object_foreach (before, id, record) {
        cleanup_free char *path = path_join(data, id);
        cleanup_close int dir =
            json_object_get(kept_before, id) ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (dir < 0 || locked.count == SWEPT_AT_ONCE || flock(dir, LOCK_EX | LOCK_NB) < 0)
            continue;
        locks[locked.count] = take_fd(&dir);
        strv_add(&locked, id);
    }
    int result = locked.count ? read_records(data, &after, error) : 0;
    cleanup_json json_t *kept = find_kept(after);
    STRV_FOREACH (each, &locked)
        if (!json_object_get(kept, each))
            strv_take(&garbage, path_join(data, each));
    if (result == 0 && garbage.count > 0)
        result = worker_run(remove_job, &garbage, -1, NULL, error);
    for (size_t i = 0; i < locked.count; i++)
        close(locks[i]);
    return result ?: (int)garbage.count;
}

int catalog_sweep(Error *error) {
    cleanup_free char *data = NULL;
    int removed;
    TRY(snapshots_path("data", &data, error));
    while ((removed = sweep_some(data, error)) > 0)
        continue;
    return removed;
}
