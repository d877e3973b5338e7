#include "changes/review.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "confine/overlay.h"
#include "store/tool/jail.h"
#include "store/tree.h"

#define DAY_S (24 * 60 * 60)
#define FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

int review_open(const char *id, const char *who, Review *out, Error *error) {
    int loaded = change_set_load(id, &out->set, error);
    if (loaded < 0 && loaded != -ENOENT)
        return loaded;
    if (loaded == 0 && (!who || streq(who, out->set.who)) &&
        ((out->dir = open(out->set.path, FOLDER)) < 0 ||
         TEMP_FAILURE_RETRY(flock(out->dir, LOCK_EX)) < 0) &&
        errno != ENOENT)
        return fail_errno(error, "cannot lock %s", out->set.path);
    if (!stamp_at(out->dir, CHANGE_SET_RECORD).mode)
        return fail(
            error, ENOENT,
            "there are no changes called \"%.80s\"; they may have been applied or discarded", id);
    out->live = change_set_is_live(&out->set);
    return 0;
}

void review_close(Review *review) {
    struct event_base *base = review->engine ? review->engine->base : NULL;
    engine_free(TAKE(review->engine));
    if (base)
        event_base_free(base);
    if (review->dir >= 0)
        remove_tree(review->dir, SCRATCH);
    close_fd(&review->dir);
    manifest_clear(&review->manifest);
    change_set_clear(&review->set);
}

int review_ids(Strv *out, Error *error) {
    cleanup_free char *path = NULL;
    TRY(change_sets_path(&path, error));
    cleanup_dir DIR *entries = opendir(path);
    if (!entries)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot list %s", path);
    for (const char *name; (name = next_entry(entries));)
        strv_add(out, name);
    strv_sort(out);
    return 0;
}

static int remove_job(const void *path, json_t **result, Error *error) {
    TRY(jail_enter_as_owner(error));
    int removed = tree_remove(AT_FDCWD, path);
    return removed < 0 ? fail(error, -removed, "cannot remove %s: %s", (const char *)path,
                              strerror(-removed))
                       : 0;
}

/* The record goes first, so that no part of a change set can pass for the whole. */
static int remove_locked(int dir, const char *path, Error *error) {
    unlinkat(dir, CHANGE_SET_RECORD, 0);
    return worker_run(remove_job, path, -1, NULL, error);
}

int review_remove(const Review *review, Error *error) {
    return remove_locked(review->dir, review->set.path, error);
}

static bool has_expired(int dir, const char *path) {
    struct stat status;
    double kept_days = stamp_at(dir, CHANGE_SET_RECORD).mode ? CHANGES_KEPT_DAYS : 1;
    return fstat(dir, &status) == 0 && clock_unix() - (double)status.st_mtime > kept_days * DAY_S &&
           !stamp_at(dir, JOURNAL).mode && !stamp_at(dir, PLACED).mode &&
           !change_set_is_live(&(ChangeSet){.path = (char *)path});
}

void review_sweep(void) {
    cleanup_strv Strv ids = {0};
    cleanup_free char *parent = NULL;
    Error ignored; /* The next sweep tries again. */
    if (change_sets_path(&parent, &ignored) < 0 || review_ids(&ids, &ignored) < 0)
        return;
    STRV_FOREACH (id, &ids) {
        cleanup_free char *path = path_join(parent, id);
        cleanup_close int dir = open(path, FOLDER);
        if (dir >= 0 && has_expired(dir, path) && flock(dir, LOCK_EX | LOCK_NB) == 0)
            remove_locked(dir, path, &ignored);
    }
}

int review_confine(const Review *review, bool writes_project, Folders *out, Error *error) {
    const ChangeSet *set = &review->set;
    cleanup_strv Strv readable = {0}, writable = {0};
    strv_add(&writable, set->path);
    strv_add(writes_project ? &writable : &readable, set->project);
    TRY(jail_enter_folders(&readable, &writable, error));
    if ((out->set = open(set->path, FOLDER)) < 0)
        return fail_errno(error, "cannot open %s", set->path);
    if ((out->project = open_without_links(set->project, FOLDER)) < 0)
        return fail(error, ENOENT, "cannot open the project %s: %s", set->project,
                    strerror(-out->project));
    out->upper = open_beneath(out->set, CHANGES_OF_PROJECT "/" OVERLAY_UPPER, FOLDER, 0);
    if (out->upper < 0 && out->upper != -ENOENT)
        return fail(error, -out->upper, "cannot open the changes: %s", strerror(-out->upper));
    return 0;
}

void folders_close(Folders *folders) {
    close_fd(&folders->set);
    close_fd(&folders->upper);
    close_fd(&folders->project);
}
