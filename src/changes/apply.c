/* An apply has happened once its journal is renamed to PLACED. Until then it is undone, and from
 * then on it is finished, by whichever review comes next. */
#include "changes/apply.h"

#include <signal.h>
#include <stdio.h>

#include "audit/audit.h"
#include "base/alloc.h"
#include "base/path.h"
#include "changes/history.h"
#include "changes/place.h"
#include "changes/summary.h"

#define CONFLICTS_SHOWN 8
#define AUDITED_PATHS_MAX 100

static int record(const Review *review, const char *type, const Manifest *journal, Error *error) {
    Audit *audit;
    cleanup_json json_t *fields = summary_of(review, journal, AUDITED_PATHS_MAX);
    json_object_del(fields, "id");
    json_object_del(fields, "version");
    json_object_set_new(fields, "who", json_string(review->set.who));
    TRY(audit_open(review->audit_settings, &audit, error));
    int result = audit_append(audit, type, review->set.id, fields, error);
    audit_close(audit);
    return result;
}

static int remember(const Review *review, const char *journal_name, Error *error) {
    cleanup_manifest Manifest known = {0};
    TRY(manifest_load(review->dir, KNOWN, &known, error));
    TRY(manifest_load(review->dir, journal_name, &known, error));
    buf_clear(&known.index);
    return manifest_save(review->dir, KNOWN, &known, error);
}

static int close_journal(const Review *review, const char *name, Error *error) {
    TRY(worker_run(place_tidy, review, -1, NULL, error));
    TRY(remember(review, name, error));
    return unlinkat(review->dir, name, 0) < 0 ? fail_errno(error, "cannot remove the journal") : 0;
}

static int undo(const Review *review, Error *error) {
    TRY(worker_run(place_undo, review, -1, NULL, error));
    return close_journal(review, JOURNAL, error);
}

static int strike_off(const Review *review, const Manifest *journal, Error *error) {
    cleanup_manifest Manifest all = {0}, rest = {0};
    cleanup_json json_t *applied = json_object();
    int found = manifest_load(review->dir, MANIFEST, &all, error);
    if (found <= 0)
        return found;
    for (size_t i = 0; i < journal->file_count; i++)
        json_object_set_nocheck(applied, journal->files[i].path, json_true());
    for (size_t i = 0; i < all.file_count; i++)
        if (!json_object_get(applied, all.files[i].path))
            manifest_add_file(&rest, &all.files[i]);
    for (size_t i = 0; i < all.ref_count && journal->ref_count == 0; i++)
        manifest_add_ref(&rest, &all.refs[i]);
    buf_add(&rest.index, buf_data(&all.index), rest.ref_count ? buf_size(&all.index) : 0);
    strv_extend(&rest.committed, rest.ref_count ? &all.committed : &(Strv){0});
    strv_extend(&rest.left_out, &all.left_out);
    return manifest_save(review->dir, MANIFEST, &rest, error);
}

static int finish(Review *review, const Manifest *journal, Error *error) {
    if (history_move_refs(review, journal, error) < 0 ||
        history_move_head(review, journal, error) < 0)
        return fail_prefix(error, "the files are applied, but not all of git's part. `hutch "
                                  "changes ls` tries again, and `discard` gives up");
    TRY(strike_off(review, journal, error));
    return close_journal(review, PLACED, error);
}

int apply_recover(Review *review, Error *error) {
    cleanup_manifest Manifest journal = {0};
    int placed = manifest_load(review->dir, PLACED, &journal, error);
    TRY(placed);
    if (placed)
        return finish(review, &journal, error);
    if (!stamp_at(review->dir, JOURNAL).mode)
        return 0;
    TRY(undo(review, error));
    return record(review, "changes_undone", &journal, error);
}

int apply_abandon(Review *review, Error *error) {
    return close_journal(review, PLACED, error);
}

/* With the folders that have to be made on the way to them. */
static bool is_wanted(const Strv *paths, const FileChange *change) {
    bool on_the_way = false;
    STRV_FOREACH (path, paths)
        on_the_way |= S_ISDIR(change->after.mode) && !S_ISDIR(change->before.mode) &&
                      path_within(path, change->path);
    return paths->count == 0 || on_the_way || paths_hold(paths, change->path);
}

static void choose(const Manifest *all, const Strv *paths, Manifest *out) {
    for (size_t i = 0; i < all->file_count; i++)
        if (is_wanted(paths, &all->files[i]))
            manifest_add_file(out, &all->files[i]);
    if (paths->count > 0)
        return;
    for (size_t i = 0; i < all->ref_count; i++)
        manifest_add_ref(out, &all->refs[i]);
    buf_add(&out->index, buf_data(&all->index), buf_size(&all->index));
    strv_extend(&out->committed, &all->committed);
    strv_extend(&out->left_out, &all->left_out);
}

static int refuse(const Strv *conflicts, Error *error) {
    cleanup_buf Buf names = {0};
    for (size_t i = 0; i < MIN(conflicts->count, CONFLICTS_SHOWN); i++)
        buf_printf(&names, "%s%.70s", i > 0 ? ", " : "", conflicts->items[i]);
    return fail(error, EEXIST,
                "nothing was applied, since the host has changed %s%s after the run began. Apply "
                "other paths, or force it to overwrite",
                buf_data(&names), conflicts->count > CONFLICTS_SHOWN ? " and more" : "");
}

static int prepare(Review *review, Manifest *wanted, bool force, Error *error) {
    cleanup_strv Strv conflicts = {0};
    cleanup_json json_t *result = NULL;
    TRY(history_check(review, wanted, force, &conflicts, error));
    TRY(worker_run(place_stage, &(Staging){review, wanted, force}, -1, &result, error));
    const json_t *files = json_object_get(result, "conflicts");
    for (size_t i = 0; i < json_array_size(files); i++)
        strv_add(&conflicts, json_string_value(json_array_get(files, i)) ?: "");
    if (conflicts.count > 0)
        return refuse(&conflicts, error);
    TRY(history_fetch(review, wanted, error));
    return record(review, "changes_applied", wanted, error);
}

static int rename_journal(const Review *review, const char *from, const char *to, Error *error) {
    return renameat(review->dir, from, review->dir, to) < 0
               ? fail_errno(error, "cannot rename the journal")
               : 0;
}

/* Refs can be refused, as when another git holds a lock, so the files wait for them. */
static int commit(Review *review, const Manifest *wanted, Error *error) {
    TRY(worker_run(place_files, review, -1, NULL, error));
    TRY(rename_journal(review, JOURNAL, PLACED, error));
    int moved = history_move_refs(review, wanted, error);
    if (moved < 0)
        TRY(rename_journal(review, PLACED, JOURNAL, error));
    return moved;
}

int apply_changes(Review *review, const Strv *paths, bool force, Manifest *applied, Error *error) {
    choose(&review->manifest, paths, applied);
    if (manifest_is_empty(applied))
        return 0;
    /* An empty one, so that a stage is never left without a journal to say so. */
    TRY(manifest_save(review->dir, JOURNAL, &(Manifest){0}, error));
    int result = prepare(review, applied, force, error);
    if (result < 0) {
        manifest_save(review->dir, JOURNAL, &(Manifest){0}, NULL);
        undo(review, &(Error){0});
        return result;
    }
    /* What is left is brief, so only SIGKILL gets to interrupt it. */
    sigset_t all, earlier;
    sigfillset(&all);
    sigdelset(&all, SIGALRM);
    sigprocmask(SIG_BLOCK, &all, &earlier);
    result = commit(review, applied, error);
    Error recovery;
    if (apply_recover(review, &recovery) < 0)
        result = fail(error, recovery.code, "%s", recovery.message);
    else if (result < 0)
        error_prefix(error, "nothing was applied");
    sigprocmask(SIG_SETMASK, &earlier, NULL);
    return result;
}
