#include "changes/patch.h"

#include "base/alloc.h"
#include "base/io.h"
#include "changes/files.h"
#include "changes/git.h"

#define STREAM "stream" /* in the change set's folder: the input of git fast-import */

typedef struct PatchJob {
    const Review *review;
    const Strv *paths;
} PatchJob;

static int write_entry_head(int stream, const char *path, mode_t mode, uint64_t size) {
    cleanup_buf Buf head = {0};
    buf_printf(&head, "M %s inline \"",
               S_ISLNK(mode)    ? "120000"
               : mode & S_IXUSR ? "100755"
                                : "100644");
    for (; *path; path++)
        buf_printf(&head, "\\%03o", (uint8_t)*path);
    buf_printf(&head, "\"\ndata %ju\n", (uintmax_t)size);
    return write_all(stream, buf_data(&head), buf_size(&head));
}

/* Git knows of no folders, nor of anything else but files and links. */
static int write_entry(int stream, int top, const FileChange *change, bool checks, uint64_t *room) {
    const char *path = change->path;
    struct stat status;
    cleanup_free char *target = read_link(top, path);
    if (target) {
        TRY(write_entry_head(stream, path, S_IFLNK, strlen(target)));
        return write_all(stream, target, strlen(target));
    }
    cleanup_close int file = open_regular(top, path);
    if (file < 0 || fstat(file, &status) < 0)
        return file == -EACCES ? file : 0;
    if ((uint64_t)status.st_size > *room)
        return -EFBIG;
    *room -= (uint64_t)status.st_size;
    TRY(write_entry_head(stream, path, status.st_mode, (uint64_t)status.st_size));
    uint64_t start = (uint64_t)lseek(stream, 0, SEEK_CUR);
    TRY(copy_bytes(file, stream, (uint64_t)status.st_size));
    /* If its times have moved on, an apply of this version is refused anyway. */
    char digest[SHA256_HEX_SIZE];
    if (checks && change->digest[0] && stamp_of(&status).changed_ns == change->after.changed_ns &&
        !streq(digest_bytes(stream, start, (uint64_t)status.st_size, digest), change->digest))
        return -EBUSY;
    return 0;
}

static int write_commit(const PatchJob *job, int stream, int top, bool after, Error *error) {
    const Manifest *manifest = &job->review->manifest;
    cleanup_free char *head = xasprintf(
        "commit refs/heads/%s\ncommitter hutch <> 0 +0000\ndata 0\n", after ? "after" : "before");
    uint64_t room = COMPARED_BYTES_MAX;
    int result = write_all(stream, head, strlen(head));
    for (const FileChange *at = manifest->files;
         result == 0 && at < manifest->files + manifest->file_count; at++)
        if ((job->paths->count ? paths_hold(job->paths, at->path) : !at->ignored) &&
            (!after || at->after.mode))
            result = write_entry(stream, top, at, after && job->review->live, &room);
    if (result == -EBUSY)
        return fail(error, EBUSY, "the code is still writing a file; look again");
    if (result == -EFBIG)
        return fail(error, EFBIG, "the changed files hold over 1 GiB; name the paths to compare");
    return result < 0 ? fail(error, -result, "cannot read the changed files: %s", strerror(-result))
                      : 0;
}

static int write_stream(const void *arg, json_t **result, Error *error) {
    const PatchJob *job = arg;
    cleanup_folders Folders folders = FOLDERS_INIT;
    TRY(review_confine(job->review, false, &folders, error));
    cleanup_close int stream =
        openat(folders.set, STREAM, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (stream < 0)
        return fail_errno(error, "cannot write in %s", job->review->set.path);
    TRY(write_commit(job, stream, folders.project, false, error));
    return write_commit(job, stream, folders.upper, true, error);
}

int patch_make(Review *review, const Strv *paths, PatchForm form, Error *error) {
    static const char *const options[] = {
        [PATCH_TO_APPLY] = "--binary", [PATCH_TO_READ] = "--patch", [PATCH_STATISTICS] = "--stat"};
    int written = worker_run(write_stream, &(PatchJob){review, paths}, -1, NULL, error);
    cleanup_close int stream = openat(review->dir, STREAM, O_RDONLY | O_CLOEXEC);
    unlinkat(review->dir, STREAM, 0);
    TRY(written);
    cleanup_close int said =
        git_run(review, IN_SCRATCH, GIT_ARGS("fast-import", "--quiet", "--force"), stream, error);
    TRY(said);
    return git_run(review, IN_SCRATCH,
                   GIT_ARGS("diff-tree", "-r", "-M", options[form], "before", "after", "--"), -1,
                   error);
}
