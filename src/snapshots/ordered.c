#include "snapshots/ordered.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/random.h"
#include "run/session/tree_pipe.h"
#include "snapshots/catalog.h"
#include "snapshots/transfer.h"

#define ORDER_BYTES_MAX (16 * MIB)

/* -ECANCELED if there is no such line. */
static int read_order(int fd, unsigned line, json_t **out, Error *error) {
    cleanup_buf Buf text = {0};
    lseek(fd, 0, SEEK_SET);
    if (read_all(fd, ORDER_BYTES_MAX, &text) < 0)
        return fail(error, EMSGSIZE, "the order is too large");
    const char *start = buf_data(&text);
    for (; line > 0 && *start; line--)
        start += strcspn(start, "\n") + (strchr(start, '\n') != NULL);
    return *start ? json_parse(start, strcspn(start, "\n"), out, error)
                  : fail(error, ECANCELED, "the order was given up");
}

/* Gives the bytes that are left. A sandbox that is saved in place may take its token to twice
 * the quota, since the other choice is to lose it. */
static int check_quota(const json_t *order, uint64_t *room, Error *error) {
    const json_t *record = json_object_get(order, "record");
    uint64_t most = (uint64_t)json_integer_value(json_object_get(order, "most")), count = 0,
             bytes = 0;
    bool in_place = json_object_get(record, "sandbox");
    uint64_t most_mb = (uint64_t)json_integer_value(json_object_get(order, "most_mb"));
    uint64_t most_bytes = most_mb * (in_place ? 2 : 1) * MIB ?: UINT64_MAX;
    TRY(catalog_measure(json_text_at(record, "who"), json_text_at(record, "link"), &count, &bytes,
                        error));
    *room = most_bytes - MIN(bytes, most_bytes);
    return most && count >= most && !in_place
               ? fail(error, EDQUOT, "this token has its %ju snapshots; remove one",
                      (uintmax_t)most)
               : 0;
}

/* Holds the snapshot that the member `key` names, if it is still there, and notes its path. */
static Snapshot *hold(json_t *order, const char *key, const char *path_key) {
    Snapshot *snapshot = NULL;
    if (snapshot_open_id(json_text_at(order, key), &snapshot, &(Error){0}) == 0)
        json_object_set_new(order, path_key, json_from_text(snapshot->path));
    return snapshot;
}

/* Under a lock, so that snapshots that are taken side by side do not pass the quota together. */
static int publish(Snapshot *draft, const json_t *order, json_t *record, const json_t *sizes,
                   Error *error) {
    json_int_t stored = json_integer_value(json_object_get(sizes, "stored"));
    uint64_t room;
    cleanup_close int all = openat(draft->dir, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (all < 0 || TEMP_FAILURE_RETRY(flock(all, LOCK_EX)) < 0)
        return fail_errno(error, "cannot lock the snapshots");
    TRY(check_quota(order, &room, error));
    if ((uint64_t)stored > room)
        return fail(error, EDQUOT, "the snapshots would be over snapshot_mb; remove some");
    json_object_update_new(
        record, json_pack("{sI sI sO}", "size", json_integer_value(json_object_get(sizes, "size")),
                          "stored", stored, "lower", json_object_get(order, "lower")));
    return snapshot_publish(draft, record, json_text_at(record, "link")[0], error);
}

/* It lies over the last one of its sandbox, unless that chain is as long as it may be. */
static void choose_lower(json_t *order, const Snapshot *parent) {
    cleanup_strv Strv paths = {0};
    json_t *ids = json_array();
    if (parent &&
        json_array_size(json_object_get(parent->record, "lower")) + 1 < SNAPSHOT_LAYERS_MAX) {
        json_array_extend(ids, json_object_get(parent->record, "lower"));
        json_array_append_new(ids, json_string(parent->id));
        snapshot_layers(parent, &paths);
    }
    json_object_update_new(
        order, json_pack("{so so}", "lower", ids, "lower_paths", json_from_strv(&paths)));
}

static int fill_and_publish(json_t *order, bool piped, Error *error) {
    cleanup(snapshot_unref_p) Snapshot *draft = NULL;
    cleanup_json json_t *sizes = NULL,
                        *record = piped ? NULL : json_incref(json_object_get(order, "record"));
    uint64_t room;
    TRY(snapshot_draft(json_text_at(order, "id"), &draft, error));
    TRY(check_quota(order, &room, error));
    TRY(transfer_save(draft, order, room, piped ? STDIN_FILENO : -1, &sizes, error));
    TRY(piped ? read_order(PIPED_ORDER_FD, 1, &record, error) : 0);
    return publish(draft, order, record, sizes, error);
}

static int save(json_t *order, bool piped, Error *error) {
    Snapshot *origin = hold(order, "origin", "origin_path"),
             *latest = hold(order, "latest", "latest_path");
    choose_lower(order, latest ?: origin);
    int result = fill_and_publish(order, piped, error);
    snapshot_unref(origin);
    snapshot_unref(latest);
    TRY(result);
    /* It may have taken another's name. */
    catalog_sweep(&(Error){0});
    return 0;
}

static int recover_one(const char *who, const char *link, Error *error) {
    cleanup(snapshot_unref_p) Snapshot *live = NULL;
    char id[33];
    if (snapshot_open_link(who, link, &live, error) < 0 || !json_object_get(live->record, "live") ||
        flock(live->dir, LOCK_EX | LOCK_NB) < 0)
        return 0;
    cleanup_json json_t *order = json_incref(json_object_get(live->record, "live"));
    random_hex(id, sizeof id);
    json_object_del(live->record, "live");
    json_object_set_new(order, "id", json_string(id));
    json_object_set(order, "record", live->record);
    return save(order, false, error) < 0
               ? fail_prefix(error, "cannot recover the sandbox %s", link + 1)
               : 0;
}

/* One that fails is left for the next time. */
static int recover(Error *error) {
    cleanup_strv Strv links = {0};
    int outcome = 0;
    TRY(snapshot_links("", &links, error));
    STRV_FOREACH (name, &links) {
        const char *link = strstr(name, "=" SAVED_SANDBOX);
        cleanup_free char *who = link ? xmemdup(name, (size_t)(link - name)) : NULL;
        Error why;
        if (who && recover_one(who, link + 1, &why) < 0)
            outcome = fail(error, why.code, "%s", why.message);
    }
    return outcome ?: catalog_sweep(error);
}

static int carry_out(bool piped, Error *error) {
    cleanup_json json_t *order = NULL, *answer = NULL;
    cleanup(snapshot_unref_p) Snapshot *snapshot = NULL;
    TRY(read_order(piped ? PIPED_ORDER_FD : STDIN_FILENO, 0, &order, error));
    const char *verb = json_text_at(order, "do");
    if (streq(verb, "save"))
        return save(order, piped, error);
    if (streq(verb, "send"))
        return snapshot_open_id(json_text_at(order, "id"), &snapshot, error)
                   ?: transfer_send(snapshot, order, STDIN_FILENO, error);
    if (streq(verb, "recover"))
        return recover(error);
    if (streq(verb, "sweep"))
        return catalog_sweep(error);
    bool all = json_is_true(json_object_get(order, "all"));
    TRY(catalog_list(all ? NULL : json_text_at(order, "who"), &answer, error));
    return json_dumpf(answer, stdout, JSON_COMPACT) < 0 ? fail_errno(error, "cannot answer") : 0;
}

int snapshots_for_engine(bool piped) {
    Error error;
    if (carry_out(piped, &error) >= 0)
        return 0;
    fputs(error.message, stderr);
    return error.code;
}
