#include "store/snapshot.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "store/store.h"
#include "store/tree.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define NAME_SIZE_MAX 100
#define DRAFT_TRIES 100
#define FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

int snapshots_path(const char *folder, char **out, Error *error) {
    cleanup_free char *state = NULL;
    TRY(state_dir(&state, error));
    *out = xasprintf("%s/snapshots/%s", state, folder);
    return 0;
}

int snapshot_check_name(const char *name, Error *error) {
    if (!name[0] || strchr(".-", name[0]) || strlen(name) > NAME_SIZE_MAX ||
        name[strspn(name, NAME_CHARACTERS)])
        return fail(error, EINVAL,
                    "a snapshot's name has 1 to %d letters, digits or any of . _ -, and begins "
                    "with neither . nor -",
                    NAME_SIZE_MAX);
    return 0;
}

static int not_found(const char *name, Error *error) {
    return fail(error, ENOENT, "there is no snapshot \"%.100s\"", name);
}

static int link_path(const char *who, const char *link, char **out, Error *error) {
    cleanup_free char *links = NULL;
    TRY(snapshots_path("links", &links, error));
    *out = xasprintf("%s/%s=%s", links, who, link);
    return strchr(link, '/') ? not_found(link, error) : 0;
}

/* Empty if there is none. */
static char *read_link(const char *who, const char *link) {
    cleanup_free char *path = NULL;
    char id[NAME_SIZE_MAX + 1] = "";
    return link_path(who, link, &path, &(Error){0}) == 0 && readlink(path, id, NAME_SIZE_MAX) > 0
               ? xstrdup(id)
               : xstrdup("");
}

static int hold_folder(const char *id, bool makes, Snapshot **out, Error *error) {
    cleanup_free char *data = NULL;
    struct stat status;
    TRY(snapshots_path("data", &data, error));
    if (snapshot_check_name(id, NULL) < 0)
        return not_found(id, error);
    cleanup_free char *path = path_join(data, id);
    if (makes)
        TRY(make_dirs(path, 0700, error));
    cleanup_close int dir = open(path, FOLDER);
    if (dir < 0 && errno != ENOENT)
        return fail_errno(error, "cannot open %s", path);
    /* A sweep has it, or has had it. */
    if (dir < 0 || flock(dir, LOCK_SH | LOCK_NB) < 0 || fstat(dir, &status) < 0 ||
        status.st_nlink == 0)
        return not_found(id, error);
    *out = NEW(Snapshot);
    **out = (Snapshot){1, xstrdup(id), TAKE(path), take_fd(&dir)};
    return 0;
}

int snapshot_draft(const char *id, Snapshot **out, Error *error) {
    int result, tries = DRAFT_TRIES;
    while ((result = hold_folder(id, true, out, error)) == -ENOENT && --tries > 0)
        usleep(500);
    return result;
}

int snapshot_read_record(Snapshot *snapshot, Error *error) {
    int result = store_read_record(snapshot->dir, SNAPSHOT_RECORD, &snapshot->record, error);
    TRY(result == -ENOENT ? not_found(snapshot->id, error) : result);
    return store_check_version(snapshot->record, SNAPSHOT_FORMAT, error) < 0
               ? fail_prefix(error, "the snapshot %s", snapshot->id)
               : 0;
}

int snapshot_open_id(const char *id, Snapshot **out, Error *error) {
    cleanup(snapshot_unref_p) Snapshot *snapshot = NULL;
    TRY(hold_folder(id, false, &snapshot, error));
    TRY(snapshot_read_record(snapshot, error));
    *out = TAKE(snapshot);
    return 0;
}

int snapshot_open_link(const char *who, const char *link, Snapshot **out, Error *error) {
    cleanup_free char *id = read_link(who, link);
    int result = snapshot_open_id(id, out, error);
    return result == -ENOENT ? not_found(link, error) : result;
}

int snapshot_open(const char *who, const char *name, Snapshot **out, Error *error) {
    cleanup(snapshot_unref_p) Snapshot *found = NULL;
    if (snapshot_check_name(name, NULL) < 0)
        return not_found(name, error);
    int result = snapshot_open_link(who ?: DEFAULT_OWNER, name, out, error);
    if (result != -ENOENT)
        return result;
    TRY(snapshot_open_id(name, &found, error));
    if (!snapshot_is_linked(found->id, found->record) ||
        json_object_get(found->record, "sandbox") ||
        (who && !streq(who, json_text_at(found->record, "who"))))
        return not_found(name, error);
    *out = TAKE(found);
    return 0;
}

Snapshot *snapshot_ref(Snapshot *snapshot) {
    if (snapshot)
        snapshot->references++;
    return snapshot;
}

void snapshot_unref(Snapshot *snapshot) {
    if (!snapshot || --snapshot->references > 0)
        return;
    /* A child that is just being spawned may hold a copy of the descriptor. */
    flock(snapshot->dir, LOCK_UN);
    close(snapshot->dir);
    json_decref(snapshot->record);
    free(snapshot->id);
    free(snapshot->path);
    free(snapshot);
}

static int sync_path(int dir, const char *path, Error *error) {
    cleanup_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 || fsync(fd) < 0 ? fail_errno(error, "cannot write the snapshot to the disk") : 0;
}

static int write_record(const Snapshot *draft, const json_t *record, bool durable, Error *error) {
    cleanup_buf Buf text = {0};
    json_append(&text, record, JSON_INDENT(2));
    if (buf_size(&text) > STORE_RECORD_MAX)
        return fail(error, EMSGSIZE, "a snapshot's policy and labels may take 1 MiB at most");
    TRY(write_new_file(draft->dir, "record", 0600, buf_data(&text), buf_size(&text), error));
    TRY(durable ? sync_path(draft->dir, "record", error) : 0);
    if (renameat(draft->dir, "record", draft->dir, SNAPSHOT_RECORD) < 0)
        return fail_errno(error, "cannot write the snapshot's record");
    return durable ? sync_path(draft->dir, ".", error) : 0;
}

int snapshot_publish(Snapshot *draft, json_t *record, bool durable, Error *error) {
    cleanup_free char *path = NULL;
    const char *link = json_text_at(record, "link");
    json_object_set_new(record, "version", json_integer(SNAPSHOT_FORMAT));
    draft->record = json_incref(record);
    TRY(write_record(draft, record, durable, error));
    if (!link[0])
        return 0;
    TRY(link_path(json_text_at(record, "who"), link, &path, error));
    cleanup_free char *links = path_dirname(path);
    TRY(make_dirs(links, 0700, error));
    if (symlinkat(draft->id, draft->dir, "link") < 0 ||
        renameat(draft->dir, "link", AT_FDCWD, path) < 0)
        return fail_errno(error, "cannot name the snapshot");
    return durable ? sync_path(AT_FDCWD, links, error) : 0;
}

bool snapshot_is_linked(const char *id, const json_t *record) {
    cleanup_free char *linked =
        read_link(json_text_at(record, "who"), json_text_at(record, "link"));
    return streq(linked, id);
}

bool snapshot_unlink(const Snapshot *snapshot) {
    const json_t *record = snapshot->record;
    cleanup_free char *path = NULL;
    return snapshot_is_linked(snapshot->id, record) &&
           link_path(json_text_at(record, "who"), json_text_at(record, "link"), &path,
                     &(Error){0}) == 0 &&
           unlink(path) == 0;
}

int snapshot_links(const char *start, Strv *out, Error *error) {
    cleanup_free char *path = NULL;
    TRY(snapshots_path("links", &path, error));
    cleanup_dir DIR *entries = opendir(path);
    if (!entries)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot list %s", path);
    for (const char *name; (name = next_entry(entries));)
        if (text_after(name, start))
            strv_add(out, text_after(name, start));
    return 0;
}

void snapshot_layers(const Snapshot *snapshot, Strv *out) {
    const json_t *lower = json_object_get(snapshot->record, "lower");
    cleanup_free char *data = path_dirname(snapshot->path);
    for (size_t i = 0; i < json_array_size(lower); i++)
        strv_addf(out, "%s/%s/" SNAPSHOT_FILES, data,
                  json_c_string(json_array_get(lower, i)) ?: "");
    strv_addf(out, "%s/" SNAPSHOT_FILES, snapshot->path);
}

json_t *snapshot_summary(const Snapshot *snapshot) {
    static const char *const keys[] = {"name",      "created_at", "size",
                                       "variables", "reason",     "taken_of"};
    json_t *summary = json_pack("{ss}", "id", snapshot->id);
    for (size_t i = 0; i < COUNT(keys); i++)
        json_object_set_new(summary, keys[i],
                            json_deep_copy(json_object_get(snapshot->record, keys[i]))
                                ?: json_null());
    return summary;
}
