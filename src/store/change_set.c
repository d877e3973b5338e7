#include "store/change_set.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "store/store.h"
#include "wire/layout.h"

#define LIVE "live"
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

int change_sets_path(char **out, Error *error) {
    cleanup_free char *state = NULL;
    TRY(state_dir(&state, error));
    *out = path_join(state, "changes");
    return 0;
}

static int write_record(const ChangeSet *set, int dir, Error *error) {
    cleanup_buf Buf text = {0};
    cleanup_json json_t *record = json_pack(
        "{si ss so ss ss so sI}", "version", CHANGE_SET_FORMAT, "project", set->project,
        "repository", json_from_text(set->repository), "who", set->who, "backend", set->backend,
        "hide", json_from_strv(&set->hide), "started_ns", (json_int_t)set->started_ns);
    json_append(&text, record, JSON_INDENT(2));
    return write_new_file(dir, CHANGE_SET_RECORD, 0600, buf_data(&text), buf_size(&text), error);
}

/* Old and without its record, it goes at the next sweep. */
static void set_aside(const char *path) {
    char suffix[17];
    random_hex(suffix, sizeof suffix);
    cleanup_free char *record = path_join(path, CHANGE_SET_RECORD),
                      *aside = xasprintf("%s.%s", path, suffix);
    if (unlink(record) == 0 && rename(path, aside) == 0)
        utimensat(AT_FDCWD, aside, (struct timespec[2]){0}, 0);
}

int change_set_create(ChangeSet *set, Error *error) {
    cleanup_free char *parent = NULL;
    struct timespec now;
    TRY(change_sets_path(&parent, error));
    set->path = path_join(parent, set->id);
    clock_gettime(CLOCK_REALTIME, &now);
    set->started_ns = MIN(set->started_ns ?: UINT64_MAX,
                          (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
    set_aside(set->path);
    TRY(make_dirs(set->path, 0700, error));
    cleanup_close int dir = open(set->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 ||
        (set->live = openat(dir, LIVE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0 ||
        flock(set->live, LOCK_EX) < 0 || mkdirat(dir, CHANGES_OF_PROJECT, 0700) < 0 ||
        (set->repository && mkdirat(dir, CHANGES_OF_REPOSITORY, 0700) < 0))
        return fail_errno(error, "cannot keep the project's changes in %s", parent);
    return write_record(set, dir, error);
}

static char *copy_member(const json_t *record, const char *key) {
    return xstrdup(json_c_string(json_object_get(record, key)));
}

int change_set_load(const char *id, ChangeSet *out, Error *error) {
    cleanup_free char *parent = NULL;
    cleanup_json json_t *record = NULL;
    TRY(change_sets_path(&parent, error));
    out->id = xstrdup(id);
    out->path = path_join(parent, id);
    cleanup_free char *path = path_join(out->path, CHANGE_SET_RECORD);
    if (!id[0] || id[strspn(id, ID_CHARACTERS)] || access(path, F_OK) < 0)
        return fail(
            error, ENOENT,
            "there are no changes called \"%.80s\"; they may have been applied or discarded", id);
    TRY(store_read_record(AT_FDCWD, path, &record, error));
    json_int_t version = json_integer_value(json_object_get(record, "version"));
    if (version != CHANGE_SET_FORMAT)
        return fail(error, EPROTO,
                    "the changes %s are in format %lld, and this hutch reads format %d", id,
                    version, CHANGE_SET_FORMAT);
    out->project = copy_member(record, "project");
    out->repository = copy_member(record, "repository");
    out->who = copy_member(record, "who");
    out->backend = copy_member(record, "backend");
    const json_t *hide = json_object_get(record, "hide");
    for (size_t i = 0; i < json_array_size(hide); i++)
        strv_add(&out->hide, json_c_string(json_array_get(hide, i)) ?: "");
    out->started_ns = (uint64_t)json_integer_value(json_object_get(record, "started_ns"));
    return out->project && out->who && out->backend ? 0
                                                    : fail(error, EBADMSG, "%s is damaged", path);
}

void change_set_clear(ChangeSet *set) {
    /* A child that is just being spawned may hold a copy of the descriptor. */
    if (set->live >= 0)
        flock(set->live, LOCK_UN);
    close_fd(&set->live);
    free(set->id);
    free(set->path);
    free(set->project);
    free(set->repository);
    free(set->who);
    free(set->backend);
    strv_clear(&set->hide);
    *set = (ChangeSet)CHANGE_SET_INIT;
}

bool change_set_is_live(const ChangeSet *set) {
    cleanup_free char *path = path_join(set->path, LIVE);
    cleanup_close int lock = open(path, O_RDONLY | O_CLOEXEC);
    return lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) < 0;
}
