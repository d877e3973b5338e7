#include "changes/actions.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "changes/apply.h"
#include "changes/guard.h"
#include "changes/history.h"
#include "changes/scan.h"
#include "changes/summary.h"
#include "changes/tracking.h"
#include "policy/mounts.h"

static int open_review(const Reviewer *reviewer, const char *id, Review *review, Error *error) {
    review->audit_settings = reviewer->audit_settings;
    TRY(review_open(id, reviewer->who, review, error));
    return apply_recover(review, error);
}

/* Once the sandbox has gone the manifest is made only once, and so fixes what the host had then. */
static int load_manifest(Review *review, Error *error) {
    bool wrote_git;
    int found = manifest_load(review->dir, MANIFEST, &review->manifest, error);
    if (found != 0)
        return MIN(found, 0);
    cleanup_strv Strv settings = {0};
    TRY(guard_find_settings(review, &settings, error));
    TRY(scan_changes(review, &settings, &wrote_git, error));
    TRY(tracking_judge(review, error));
    if (wrote_git)
        TRY(history_find(review, &settings, error));
    return review->live ? 0 : manifest_save(review->dir, MANIFEST, &review->manifest, error);
}

static int remove_if_spent(const Review *review, Error *error) {
    cleanup_manifest Manifest rest = {0};
    int found = manifest_load(review->dir, MANIFEST, &rest, error);
    return found > 0 && manifest_is_empty(&rest) ? review_remove(review, error) : MIN(found, 0);
}

/* NULL for one that has gone, or is another's. */
static json_t *describe(const Reviewer *reviewer, const char *id) {
    cleanup_review Review review = REVIEW_INIT;
    Error error;
    char started[TIMESTAMP_SIZE];
    int result = open_review(reviewer, id, &review, &error);
    if (review.dir < 0 && (result == -ENOENT || reviewer->who))
        return NULL;
    if (result == 0 && !review.live && (result = load_manifest(&review, &error)) == 0 &&
        manifest_is_empty(&review.manifest) && review_remove(&review, &error) == 0)
        return NULL;
    json_int_t files = 0;
    for (size_t i = 0; i < review.manifest.file_count; i++)
        files +=
            !S_ISDIR(review.manifest.files[i].after.mode ?: review.manifest.files[i].before.mode);
    return json_pack("{so so* so ss sb so so}", "id", json_from_text(id), "owner",
                     reviewer->who ? NULL : json_from_text(review.set.who), "project",
                     json_from_text(review.set.project), "started_at",
                     timestamp_format((double)review.set.started_ns / 1e9, started), "running",
                     review.live, "files",
                     result < 0 || review.live ? json_null() : json_integer(files), "error",
                     json_from_text(result < 0 ? error.message : NULL));
}

int changes_list(const Reviewer *reviewer, json_t **out, Error *error) {
    cleanup_strv Strv ids = {0};
    review_sweep();
    TRY(review_ids(&ids, error));
    *out = json_array();
    STRV_FOREACH (id, &ids) {
        json_t *row = describe(reviewer, id);
        size_t at = json_array_size(*out);
        while (row && at > 0 &&
               strcmp(json_text_at(json_array_get(*out, at - 1), "started_at"),
                      json_text_at(row, "started_at")) > 0)
            at--;
        json_array_insert_new(*out, at, row);
    }
    return 0;
}

int changes_show(const Reviewer *reviewer, const char *id, bool seals, size_t most, json_t **out,
                 Error *error) {
    cleanup_review Review review = REVIEW_INIT;
    TRY(open_review(reviewer, id, &review, error));
    review.live &= !seals;
    TRY(load_manifest(&review, error));
    TRY(scan_contents(&review, error));
    *out = summary_of(&review, &review.manifest, most);
    if (seals)
        review_sweep();
    return remove_if_spent(&review, error);
}

static int check_selection(const Review *review, const ChangeSelection *selection, Error *error) {
    cleanup_json json_t *summary =
        selection->version ? summary_of(review, &review->manifest, 0) : NULL;
    if (summary && !streq(json_text_at(summary, "version"), selection->version))
        return fail(error, EEXIST,
                    "the changes are no longer those of that version; look at them again");
    STRV_FOREACH (path, &selection->paths) {
        bool found = streq(path, ".");
        for (size_t i = 0; i < review->manifest.file_count && !found; i++)
            found = path_within(review->manifest.files[i].path, path);
        if (!found)
            return fail(error, EINVAL,
                        "nothing is changed at \"%.300s\"; a path is relative to the project",
                        path);
    }
    return 0;
}

static int open_selection(const Reviewer *reviewer, const ChangeSelection *selection,
                          Review *review, Error *error) {
    TRY(open_review(reviewer, selection->id, review, error));
    TRY(load_manifest(review, error));
    TRY(scan_contents(review, error));
    return check_selection(review, selection, error);
}

int changes_diff(const Reviewer *reviewer, const ChangeSelection *selection, PatchForm form,
                 json_t **summary, Error *error) {
    cleanup_review Review review = REVIEW_INIT;
    TRY(open_selection(reviewer, selection, &review, error));
    *summary = summary_of(&review, &review.manifest, SUMMARY_PATHS_MAX);
    return patch_make(&review, &selection->paths, form, error);
}

int changes_apply(const Reviewer *reviewer, const ChangeSelection *selection, json_t **out,
                  Error *error) {
    cleanup_review Review review = REVIEW_INIT;
    cleanup_manifest Manifest applied = {0};
    cleanup_free char *resolved = NULL;
    TRY(open_selection(reviewer, selection, &review, error));
    /* The folder may have come to hold something since that no sandbox may write. */
    TRY(mount_check_source(review.set.project, true, &resolved, error));
    TRY(apply_changes(&review, &selection->paths, selection->force, &applied, error));
    *out = summary_of(&review, &applied, SUMMARY_PATHS_MAX);
    return remove_if_spent(&review, error);
}

int changes_discard(const Reviewer *reviewer, const char *id, Error *error) {
    cleanup_review Review review = REVIEW_INIT;
    int opened = open_review(reviewer, id, &review, error);
    if (opened < 0)
        TRY(stamp_at(review.dir, PLACED).mode ? apply_abandon(&review, error) : opened);
    if (review.live)
        return fail(error, EBUSY, "the sandbox %s is still running; end it first", id);
    return review_remove(&review, error);
}
