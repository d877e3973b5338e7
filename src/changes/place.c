/* The stage has "nI" for the new file of the journal's entry I, until it is placed, and "oI" for
 * the old one, once it is taken away. So the stage itself says how far an apply has come. */
#include "changes/place.h"

#include <stdio.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/path.h"
#include "changes/files.h"
#include "store/tree.h"

#define CONFLICTS_MAX 1000

typedef struct Work {
    Folders folders;
    Manifest journal;
    char *stage_name;
    int stage;
    bool gives_owner; /* root made the files, and the project is somebody's */
} Work;

#define WORK_INIT {FOLDERS_INIT, .stage = -1}

static void work_clear(Work *work) {
    folders_close(&work->folders);
    manifest_clear(&work->journal);
    free(work->stage_name);
    close_fd(&work->stage);
}

static int work_open(const Review *review, Work *work, Error *error) {
    work->gives_owner = geteuid() == 0;
    work->stage_name = xasprintf(STAGE_PREFIX "%s", review->set.id);
    TRY(review_confine(review, true, &work->folders, error));
    work->stage = open_beneath(work->folders.project, work->stage_name, O_RDONLY | O_DIRECTORY, 0);
    return manifest_load(work->folders.set, JOURNAL, &work->journal, error);
}

typedef struct StageName {
    char text[24];
} StageName;

static StageName stage_name(char kind, size_t index) {
    StageName name;
    snprintf(name.text, sizeof name.text, "%c%zu", kind, index);
    return name;
}

static bool only_sets_mode(const FileChange *change) {
    return S_ISDIR(change->before.mode) && S_ISDIR(change->after.mode);
}

static bool takes_away(const FileChange *change) {
    return change->before.mode && !change->is_done && !only_sets_mode(change);
}

static bool brings(const FileChange *change) {
    return change->after.mode && !change->is_done && !only_sets_mode(change);
}

static Stamp stamp_on_host(const Work *work, const char *path) {
    cleanup_close int parent = open_parent(work->folders.project, path);
    return stamp_at(parent, path_basename(path));
}

static bool holds_unlisted(const Work *work, const char *path, const json_t *listed) {
    cleanup_dir DIR *entries = open_dir_beneath(work->folders.project, path);
    for (const char *name; entries && (name = next_entry(entries));) {
        cleanup_free char *child = path_join(path, name);
        if (!json_object_get(listed, child))
            return true;
    }
    return !entries;
}

static bool has_no_folder(const Work *work, const char *path, const json_t *listed) {
    cleanup_free char *above = path_dirname(path);
    cleanup_close int parent = open_parent(work->folders.project, path);
    return parent < 0 && !json_object_get(listed, above);
}

/* Brings `before` up to date, and returns whether the host has changed the file. */
static bool compare_with_host(const Work *work, FileChange *change, const json_t *listed) {
    Stamp then = change->before, now = change->before = stamp_on_host(work, change->path);
    bool folder = S_ISDIR(change->after.mode);
    change->is_done =
        (!now.mode && !change->after.mode) || (folder && S_ISDIR(now.mode) && !S_ISDIR(then.mode));
    if (change->is_done)
        return false;
    return change->changed_on_host || !stamp_matches(&then, &now) ||
           (S_ISDIR(now.mode) && !folder && holds_unlisted(work, change->path, listed)) ||
           has_no_folder(work, change->path, listed);
}

static json_t *find_conflicts(Work *work, const Manifest *wanted) {
    json_t *conflicts = json_array();
    cleanup_json json_t *listed = json_object();
    for (size_t i = 0; i < wanted->file_count; i++)
        json_object_set_nocheck(listed, wanted->files[i].path, json_true());
    for (size_t i = 0; i < wanted->file_count; i++) {
        manifest_add_file(&work->journal, &wanted->files[i]);
        if (compare_with_host(work, &work->journal.files[i], listed) &&
            json_array_size(conflicts) < CONFLICTS_MAX)
            json_array_append_new(conflicts, json_from_text(wanted->files[i].path));
    }
    return conflicts;
}

/* A file with holes takes no space in the change set, and all of its size here. */
static int check_room(const Work *work, Error *error) {
    struct statfs host;
    uint64_t bytes = 0;
    for (const FileChange *at = work->journal.files;
         at < work->journal.files + work->journal.file_count; at++)
        bytes += brings(at) ? MIN(at->after.size, UINT64_MAX / CHANGED_FILES_MAX) : 0;
    if (fstatfs(work->folders.project, &host) == 0 &&
        bytes / (uint64_t)host.f_frsize > host.f_bavail)
        return fail(error, ENOSPC, "the files take %ju MB, which the project's disk has not",
                    (uintmax_t)(bytes / MIB));
    return 0;
}

/* Keeps the bits that the host's folder has, such as set-gid. Only these bits ever come out. */
static int set_mode(int dir, const char *path, mode_t mode) {
    struct stat status;
    cleanup_close int fd = open_beneath(dir, path, O_RDONLY | O_NONBLOCK, 0);
    TRY(fd);
    return fstat(fd, &status) < 0 ||
                   fchmod(fd, (S_ISDIR(status.st_mode) ? status.st_mode & (S_ISGID | S_ISVTX) : 0) |
                                  (mode & ACCESSPERMS)) < 0
               ? -errno
               : 0;
}

static int copy_to_stage(const Work *work, const FileChange *change, const char *name) {
    if (S_ISDIR(change->after.mode))
        return mkdirat(work->stage, name, 0700) < 0 ? -errno : 0;
    if (S_ISLNK(change->after.mode)) {
        cleanup_free char *target = read_link(work->folders.upper, change->path);
        return !target ? -ESTALE : symlinkat(target, work->stage, name) < 0 ? -errno : 0;
    }
    cleanup_close int from = open_regular(work->folders.upper, change->path);
    cleanup_close int to = open_beneath(work->stage, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    return MIN(from, to) < 0 ? MIN(from, to) : copy_bytes(from, to, change->after.size);
}

static int dress(const Work *work, const FileChange *change, const char *name) {
    Stamp owner = change->before.mode ? change->before : stamp_at(work->folders.project, ".");
    uint64_t ns = change->after.modified_ns;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {(time_t)(ns / 1000000000), (long)(ns % 1000000000)}};
    if ((work->gives_owner &&
         fchownat(work->stage, name, owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW) < 0) ||
        utimensat(work->stage, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return S_ISLNK(change->after.mode) ? 0 : set_mode(work->stage, name, change->after.mode);
}

static bool is_as_scanned(const Work *work, const FileChange *change, const char *staged) {
    char digest[SHA256_HEX_SIZE];
    cleanup_close int file = change->digest[0] ? open_regular(work->stage, staged) : -1;
    return !change->digest[0] ||
           streq(digest_bytes(file, 0, change->after.size, digest), change->digest);
}

static int stage_file(const Work *work, bool live, size_t index, Error *error) {
    FileChange *change = &work->journal.files[index];
    StageName name = stage_name('n', index);
    int result = copy_to_stage(work, change, name.text);
    bool differs = live && result == 0 && !is_as_scanned(work, change, name.text);
    result = result ?: dress(work, change, name.text);
    cleanup_close int parent = open_parent(work->folders.upper, change->path);
    Stamp now = stamp_at(parent, path_basename(change->path));
    if (live && !S_ISDIR(change->after.mode) &&
        (differs || !stamp_matches(&now, &change->after) ||
         now.changed_ns != change->after.changed_ns))
        return fail(error, EBUSY, "the code is still writing %.300s", change->path);
    if (result < 0)
        return fail(error, -result, "cannot copy %.300s: %s", change->path, strerror(-result));
    change->after = stamp_at(work->stage, name.text);
    return 0;
}

int place_stage(const void *arg, json_t **result, Error *error) {
    const Staging *staging = arg;
    cleanup(work_clear) Work work = WORK_INIT;
    TRY(work_open(staging->review, &work, error));
    cleanup_json json_t *conflicts = find_conflicts(&work, staging->wanted);
    if (json_array_size(conflicts) > 0 && !staging->force) {
        *result = json_pack("{sO}", "conflicts", conflicts);
        return 0;
    }
    TRY(check_room(&work, error));
    if (mkdirat(work.folders.project, work.stage_name, 0700) < 0 ||
        (work.stage =
             open_beneath(work.folders.project, work.stage_name, O_RDONLY | O_DIRECTORY, 0)) < 0)
        return fail_errno(error, "cannot write in the project");
    for (size_t i = 0; i < work.journal.file_count; i++)
        if (brings(&work.journal.files[i]))
            TRY(stage_file(&work, staging->review->live, i, error));
    for (size_t i = 0; i < staging->wanted->ref_count; i++)
        manifest_add_ref(&work.journal, &staging->wanted->refs[i]);
    buf_add(&work.journal.index, buf_data(&staging->wanted->index),
            buf_size(&staging->wanted->index));
    return manifest_save(work.folders.set, JOURNAL, &work.journal, error);
}

static int take_away(const Work *work, size_t index, Error *error) {
    const FileChange *change = &work->journal.files[index];
    StageName old = stage_name('o', index);
    cleanup_close int parent = open_parent(work->folders.project, change->path);
    if (parent < 0 || renameat(parent, path_basename(change->path), work->stage, old.text) < 0)
        return fail_errno(error, "cannot replace %.300s", change->path);
    Stamp taken = stamp_at(work->stage, old.text);
    return stamp_matches(&taken, &change->before)
               ? 0
               : fail(error, EBUSY, "%.300s changed just now", change->path);
}

/* Never over anything. A folder on the way is missing only for an apply that is forced. */
static int put_in_project(const Work *work, const char *staged, const char *path, Error *error) {
    cleanup_free char *above = path_dirname(path);
    cleanup_close int parent = make_dirs_beneath(work->folders.project, above, 0755);
    errno = parent < 0 ? -parent : 0;
    if (parent < 0 ||
        renameat2(work->stage, staged, parent, path_basename(path), RENAME_NOREPLACE) < 0)
        return fail_errno(error, "cannot write %.300s", path);
    return 0;
}

int place_files(const void *review, json_t **result, Error *error) {
    cleanup(work_clear) Work work = WORK_INIT;
    TRY(work_open(review, &work, error));
    /* The new files and the journal must outlast a loss of power before the old ones are touched.
     */
    if (syncfs(work.stage) < 0 || syncfs(work.folders.set) < 0)
        return fail_errno(error, "cannot write to the disk");
    for (size_t i = work.journal.file_count; i-- > 0;)
        if (takes_away(&work.journal.files[i]))
            TRY(take_away(&work, i, error));
    for (size_t i = 0; i < work.journal.file_count; i++) {
        const FileChange *change = &work.journal.files[i];
        if (brings(change))
            TRY(put_in_project(&work, stage_name('n', i).text, change->path, error));
        else if (!change->is_done && only_sets_mode(change) &&
                 set_mode(work.folders.project, change->path, change->after.mode) < 0)
            return fail_errno(error, "cannot change the mode of %.300s", change->path);
    }
    return 0;
}

/* What somebody has changed or filled since is theirs, and stays. */
static void remove_placed(const Work *work, size_t index) {
    const FileChange *change = &work->journal.files[index];
    Stamp now = stamp_on_host(work, change->path);
    cleanup_close int parent = open_parent(work->folders.project, change->path);
    if (now.inode == change->after.inode && stamp_matches(&now, &change->after))
        unlinkat(parent, path_basename(change->path), S_ISDIR(now.mode) ? AT_REMOVEDIR : 0);
}

int place_undo(const void *review, json_t **result, Error *error) {
    cleanup(work_clear) Work work = WORK_INIT;
    TRY(work_open(review, &work, error));
    for (size_t i = work.journal.file_count; i-- > 0;) {
        const FileChange *change = &work.journal.files[i];
        if (brings(change))
            remove_placed(&work, i);
        else if (!change->is_done && only_sets_mode(change))
            set_mode(work.folders.project, change->path, change->before.mode);
    }
    for (size_t i = 0; i < work.journal.file_count; i++) {
        StageName old = stage_name('o', i);
        if (stamp_at(work.stage, old.text).mode &&
            put_in_project(&work, old.text, work.journal.files[i].path, error) < 0)
            return fail_prefix(error, "to undo an apply, %s/%s must go back", work.stage_name,
                               old.text);
    }
    return 0;
}

int place_tidy(const void *review, json_t **result, Error *error) {
    cleanup(work_clear) Work work = WORK_INIT;
    TRY(work_open(review, &work, error));
    int removed = tree_remove(work.folders.project, work.stage_name);
    return removed < 0 && removed != -ENOENT
               ? fail(error, -removed, "cannot remove %s: %s", work.stage_name, strerror(-removed))
               : 0;
}
