/* In an upper folder, a deleted file is a character device, and a folder that replaces the host's
 * is marked opaque. A file that was only opened for writing is there too, so contents are compared.
 *
 * A live sandbox may be writing meanwhile. So every name is opened without following a link, and
 * only what then proves to be a regular file is read. */
#include "changes/scan.h"

#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "changes/files.h"
#include "changes/guard.h"
#include "confine/overlay.h"
#include "store/tree.h"

#define DEPTH_MAX 256
#define IGNORE_BYTES_MAX MIB
#define SCANNED "scanned"
#define DIGESTS "digests"

typedef struct Scan {
    const Review *review;
    const Strv *settings;
    Folders folders;
    Manifest found, known;
    json_t *known_at; /* by folder and then by name, lists of indexes into `known` */
    bool wrote_git;
} Scan;

/* One folder, on both sides. Either may be negative. */
typedef struct Pair {
    int upper, lower;
    const char *path; /* "" for the top */
    bool replaced;    /* what the upper one lacks is deleted */
    bool host_wrote;  /* it, or the nearest folder above it that the host has */
    bool host_moved;  /* it, or a folder above it, to this place */
    unsigned depth;
} Pair;

static json_t *member_of(json_t *object, const char *key, json_t *(*make)(void)) {
    if (!json_object_get(object, key))
        json_object_set_new_nocheck(object, key, make());
    return json_object_get(object, key);
}

static void index_known(Scan *scan) {
    scan->known_at = json_object();
    for (size_t i = 0; i < scan->known.file_count; i++) {
        const char *path = scan->known.files[i].path, *name = path_basename(path);
        cleanup_free char *folder = xmemdup(path, name > path ? (size_t)(name - path) - 1 : 0);
        json_array_append_new(
            member_of(member_of(scan->known_at, folder, json_object), name, json_array),
            json_integer((json_int_t)i));
    }
}

static bool host_changed(const Scan *scan, const Pair *pair, const json_t *known,
                         const Stamp *stamp) {
    for (size_t i = 0; i < json_array_size(known); i++) {
        const FileChange *ours = &scan->known.files[json_integer_value(json_array_get(known, i))];
        if (stamp_matches(stamp, &ours->before) || stamp_matches(stamp, &ours->after))
            return false;
    }
    return (pair->host_moved && stamp->mode) || stamp->changed_ns > scan->review->set.started_ns;
}

static bool same_contents(const Pair *pair, const char *name) {
    static char ours[64 * KIB], theirs[sizeof ours];
    cleanup_close int upper = open_regular(pair->upper, name),
                      lower = open_regular(pair->lower, name);
    for (ssize_t size; upper >= 0 && lower >= 0 && (size = read(upper, ours, sizeof ours)) >= 0;) {
        if (size == 0)
            return true;
        if (read_exactly(lower, theirs, (size_t)size) < 0 ||
            memcmp(ours, theirs, (size_t)size) != 0)
            break;
    }
    return false;
}

static bool is_unchanged(const Pair *pair, const char *name, const Stamp *before,
                         const Stamp *after) {
    const mode_t compared = S_IFMT | ACCESSPERMS;
    if ((before->mode & compared) != (after->mode & compared))
        return false;
    if (S_ISLNK(after->mode)) {
        cleanup_free char *ours = read_link(pair->upper, name),
                          *theirs = read_link(pair->lower, name);
        return ours && theirs && streq(ours, theirs);
    }
    return !S_ISREG(after->mode) || (before->size == after->size && same_contents(pair, name));
}

static bool is_opaque(int dir) {
    char value;
    return fgetxattr(dir, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

static bool copy_ignore_file(const Scan *scan, int from, const char *tree, const char *folder) {
    cleanup_buf Buf text = {0};
    cleanup_close int file = open_regular(from, ".gitignore");
    if (file < 0 || read_all(file, IGNORE_BYTES_MAX, &text) < 0)
        return false;
    cleanup_free char *path = xasprintf("%s/%s", tree, folder);
    cleanup_close int dir = make_dirs_beneath(scan->folders.set, path, 0700);
    write_new_file(dir, ".gitignore", 0600, buf_data(&text), buf_size(&text), NULL);
    return true;
}

static int add_names(int dir, const char *path, Strv *names, Error *error) {
    cleanup_dir DIR *entries = dir < 0 ? NULL : open_dir_beneath(dir, ".");
    if (dir >= 0 && !entries)
        return fail_errno(error, "cannot list %.300s", path);
    for (const char *name; entries && (name = next_entry(entries));)
        strv_add(names, name);
    return 0;
}

static int open_folder(int dir, const char *name, const Stamp *stamp, const char *path, int *out,
                       Error *error) {
    if (S_ISDIR(stamp->mode) && (*out = open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0)) < 0)
        return fail(error, -*out, "cannot open %.300s: %s", path, strerror(-*out));
    return 0;
}

/* The files of a folder that is renamed keep their times. The folder gets a new change time and
 * keeps its modification time, and the folder above it gets both. */
static bool host_moved(const Scan *scan, const Pair *above, const char *name, const Stamp *folder) {
    return above->host_moved ||
           (above->host_wrote && folder->changed_ns > scan->review->set.started_ns &&
            folder->changed_ns != folder->modified_ns &&
            !json_object_get(json_object_get(scan->known_at, above->path), name));
}

static int scan_pair(Scan *scan, const Pair *pair, bool *keeps, Error *error);

static int scan_within(Scan *scan, const Pair *above, const char *name, const FileChange *change,
                       bool *keeps, Error *error) {
    cleanup_close int upper = -1, lower = -1;
    TRY(open_folder(above->upper, name, &change->after, change->path, &upper, error));
    TRY(open_folder(above->lower, name, &change->before, change->path, &lower, error));
    Pair pair = {upper,
                 lower,
                 change->path,
                 above->replaced || upper < 0 || is_opaque(upper),
                 lower < 0 ? above->host_wrote
                           : change->before.modified_ns > scan->review->set.started_ns,
                 lower >= 0 && host_moved(scan, above, name, &change->before),
                 above->depth + 1};
    return scan_pair(scan, &pair, keeps, error);
}

static void note_repository(Scan *scan, int dir, const char *name, const char *path) {
    cleanup_dir DIR *upper = open_dir_beneath(dir, name);
    if (!upper || !next_entry(upper))
        return;
    scan->wrote_git = true;
    guard_note_settings(dirfd(upper), path, &scan->found);
}

/* `keeps` is set if the host keeps something here that the code has deleted. */
static int scan_entry(Scan *scan, const Pair *pair, const char *name, const json_t *known,
                      bool *keeps, Error *error) {
    cleanup_free char *path = path_join(pair->path, name);
    FileChange change = {path, stamp_at(pair->lower, name), stamp_at(pair->upper, name)};
    mode_t before = change.before.mode, after = change.after.mode;
    if (strlen(path) >= PATH_MAX || scan->found.file_count == CHANGED_FILES_MAX)
        return fail(error, EFBIG, "there are over %d changes, or a path is over %d bytes",
                    CHANGED_FILES_MAX, PATH_MAX - 1);
    if (!S_ISDIR(after) && !S_ISREG(after) && !S_ISLNK(after)) {
        if (S_ISFIFO(after))
            manifest_leave_out(&scan->found, path);
        change.after = (Stamp){0};
    }
    bool unchanged = is_unchanged(pair, name, &change.before, &change.after);
    if (unchanged && !S_ISDIR(after))
        return 0;
    if (streq(path, ".git") && S_ISDIR(after) && (!before || S_ISDIR(before))) {
        note_repository(scan, pair->upper, name, path);
        return 0;
    }
    if (guard_reserves_name(name) || strv_contains(scan->settings, path) ||
        ((S_ISREG(after) || S_ISLNK(after)) && guard_covers(scan->settings, path))) {
        manifest_leave_out(&scan->found, path);
        *keeps |= before != 0;
        return 0;
    }
    change.changed_on_host =
        (!S_ISDIR(before) || S_ISDIR(after)) && host_changed(scan, pair, known, &change.before);
    change.in_changed_folder = !before && !known && pair->host_wrote;
    size_t at = scan->found.file_count;
    if (!unchanged)
        manifest_add_file(&scan->found, &change);
    bool keeps_within = false;
    if (S_ISDIR(before) || S_ISDIR(after))
        TRY(scan_within(scan, pair, name, &change, &keeps_within, error));
    if (keeps_within && !S_ISDIR(after))
        scan->found.files[at].is_done = *keeps = true;
    return 0;
}

static int scan_pair(Scan *scan, const Pair *pair, bool *keeps, Error *error) {
    cleanup_strv Strv names = {0};
    json_t *known = json_object_get(scan->known_at, pair->path), *ignored;
    const char *key;
    if (pair->depth > DEPTH_MAX)
        return fail(error, EFBIG, "folders are nested over %d deep", DEPTH_MAX);
    if (guard_sees_repository(pair->upper, pair->lower)) {
        manifest_leave_out(&scan->found, pair->path[0] ? pair->path : ".");
        *keeps = pair->lower >= 0;
        return 0;
    }
    TRY(add_names(pair->upper, pair->path, &names, error));
    TRY(add_names(pair->replaced ? pair->lower : -1, pair->path, &names, error));
    /* What was applied came from the upper folder. A live overlay may not have seen it reach the
     * host, and then leaves no mark when it is deleted. */
    json_object_foreach (known, key, ignored)
        strv_add(&names, key);
    strv_sort(&names);
    copy_ignore_file(scan, pair->lower, SCRATCH_HOST_TREE, pair->path);
    if (!copy_ignore_file(scan, pair->upper, SCRATCH_TREE, pair->path))
        copy_ignore_file(scan, pair->lower, SCRATCH_TREE, pair->path);
    for (size_t i = 0; i < names.count; i++)
        if (i == 0 || !streq(names.items[i], names.items[i - 1]))
            TRY(scan_entry(scan, pair, names.items[i], json_object_get(known, names.items[i]),
                           keeps, error));
    return 0;
}

/* It runs in a worker, which exits without freeing anything. */
static int scan_job(const void *arg, json_t **result, Error *error) {
    Scan scan = *(const Scan *)arg;
    const ChangeSet *set = &scan.review->set;
    Folders *folders = &scan.folders;
    TRY(review_confine(scan.review, false, folders, error));
    TRY(manifest_load(folders->set, KNOWN, &scan.known, error));
    index_known(&scan);
    Pair top = {folders->upper, folders->project, "",
                .host_wrote = stamp_at(folders->project, ".").modified_ns > set->started_ns};
    TRY(scan_pair(&scan, &top, &(bool){false}, error));
    if (set->repository)
        note_repository(&scan, folders->set, CHANGES_OF_REPOSITORY "/" OVERLAY_UPPER,
                        set->repository);
    *result = json_pack("{sb}", "wrote_git", scan.wrote_git);
    return manifest_save(folders->set, SCANNED, &scan.found, error);
}

int scan_changes(Review *review, const Strv *settings, bool *wrote_git, Error *error) {
    Scan scan = {review, settings, .folders = FOLDERS_INIT};
    cleanup_json json_t *result = NULL;
    cleanup_manifest Manifest found = {0};
    remove_tree(review->dir, SCRATCH);
    TRY(worker_run(scan_job, &scan, -1, &result, error));
    TRY(manifest_load(review->dir, SCANNED, &found, error));
    unlinkat(review->dir, SCANNED, 0);
    *wrote_git = json_is_true(json_object_get(result, "wrote_git"));
    for (size_t i = 0; i < found.file_count; i++)
        if (!found.files[i].is_done)
            manifest_add_file(&review->manifest, &found.files[i]);
    strv_extend(&review->manifest.left_out, &found.left_out);
    return 0;
}

static int digest_job(const void *arg, json_t **result, Error *error) {
    const Review *review = arg;
    const Manifest *manifest = &review->manifest;
    cleanup_folders Folders folders = FOLDERS_INIT;
    cleanup_buf Buf digests = {0};
    uint64_t room = COMPARED_BYTES_MAX;
    TRY(review_confine(review, false, &folders, error));
    for (const FileChange *at = manifest->files; at < manifest->files + manifest->file_count;
         at++) {
        char digest[SHA256_HEX_SIZE] = "";
        if (S_ISREG(at->after.mode) && !at->ignored && at->after.size <= room) {
            cleanup_close int file = open_regular(folders.upper, at->path);
            room -= at->after.size;
            /* One that the code has put out of reach for a moment must match nothing. */
            if (!digest_bytes(file, 0, at->after.size, digest)[0])
                digest[0] = '?';
        }
        buf_add(&digests, digest, sizeof digest);
    }
    unlinkat(folders.set, DIGESTS, 0);
    return write_new_file(folders.set, DIGESTS, 0600, buf_data(&digests), buf_size(&digests),
                          error);
}

int scan_contents(Review *review, Error *error) {
    Manifest *manifest = &review->manifest;
    size_t size = manifest->file_count * SHA256_HEX_SIZE;
    cleanup_buf Buf digests = {0};
    if (size == 0)
        return 0;
    TRY(worker_run(digest_job, review, -1, NULL, error));
    TRY(read_file(review->dir, DIGESTS, size, &digests, error));
    unlinkat(review->dir, DIGESTS, 0);
    if (buf_size(&digests) != size)
        return fail(error, EIO, "the digests of the changed files were cut short");
    for (size_t i = 0; i < manifest->file_count; i++)
        memcpy(manifest->files[i].digest, buf_data(&digests) + i * SHA256_HEX_SIZE,
               SHA256_HEX_SIZE - 1);
    return 0;
}
