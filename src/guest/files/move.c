/* STREAM_MOVE. Each scratch folder is a mount of its own, so rename() cannot move between them.
 * Then the tree is copied to a draft beside the destination, which is renamed once it is whole.
 * Init does nothing else meanwhile, so the copy has bounds. */
#include <stdio.h>
#include <sys/sendfile.h>

#include "base/path.h"
#include "guest/files/draft.h"
#include "guest/files/files.h"
#include "guest/files/labels.h"

#define COPY_BYTES_MAX (1024 * MIB)
/* As deep as remove_tree() goes, which must remove the original or a draft that failed. */
#define COPY_DEPTH_MAX 256

typedef struct CopyBudget {
    uint64_t entries, bytes;
} CopyBudget;

static int copy_tree(const char *from, const char *to, unsigned depth, CopyBudget *used,
                     Error *error);

static int copy_file(const char *from, const char *to, uint64_t size, Error *error) {
    cleanup_strv Strv labels = {0};
    cleanup_close int in = open(from, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    cleanup_close int out = in < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (out < 0)
        return fail_errno(error, "cannot copy %s", from);
    off_t offset = 0; /* Our filter refuses sendfile() without an offset. */
    for (ssize_t sent = 1; size > 0 && sent > 0; size -= (uint64_t)sent)
        if ((sent = sendfile(out, in, &offset, size)) < 0)
            return fail_errno(error, "cannot copy %s", from);
    labels_read(from, &labels);
    return labels_write(out, &labels, error);
}

static int copy_link(const char *from, const char *to, Error *error) {
    char target[PATH_MAX] = {0};
    if (readlink(from, target, sizeof target - 1) < 0 || symlink(target, to) < 0)
        return fail_errno(error, "cannot copy %s", from);
    return 0;
}

static int copy_folder(const char *from, const char *to, unsigned depth, CopyBudget *used,
                       Error *error) {
    cleanup_dir DIR *dir = opendir(from);
    if (!dir || mkdir(to, 0700) < 0)
        return fail_errno(error, "cannot copy %s", from);
    for (struct dirent *entry; (errno = 0, entry = readdir(dir));) {
        cleanup_free char *child = path_join(from, entry->d_name);
        cleanup_free char *copy = path_join(to, entry->d_name);
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            TRY(copy_tree(child, copy, depth + 1, used, error));
    }
    return errno ? fail_errno(error, "cannot copy %s", from) : 0;
}

static int copy_tree(const char *from, const char *to, unsigned depth, CopyBudget *used,
                     Error *error) {
    struct stat status;
    if (lstat(from, &status) < 0)
        return fail_errno(error, "%s", from);
    used->bytes += (uint64_t)status.st_size;
    if (++used->entries > LIST_ENTRIES_MAX || used->bytes > COPY_BYTES_MAX ||
        depth > COPY_DEPTH_MAX)
        return fail(error, EXDEV, "this is too much to move to another filesystem; run mv");
    if (S_ISLNK(status.st_mode))
        TRY(copy_link(from, to, error));
    else if (S_ISDIR(status.st_mode))
        TRY(copy_folder(from, to, depth, used, error));
    else if (S_ISREG(status.st_mode))
        TRY(copy_file(from, to, (uint64_t)status.st_size, error));
    else
        return fail(error, EXDEV, "%s is a special file on another filesystem; run mv", from);
    account_keep_owner(&status, AT_FDCWD, to);
    if (S_ISLNK(status.st_mode))
        return 0;
    const struct timespec times[] = {status.st_atim, status.st_mtim};
    if (chmod(to, status.st_mode & 0777) < 0 || utimensat(AT_FDCWD, to, times, 0) < 0)
        return fail_errno(error, "cannot copy %s", from);
    return 0;
}

static int move_by_copy(const char *from, const char *to, Error *error) {
    cleanup_free char *parent = path_dirname(from), *draft = draft_name(to, false);
    if (access(parent, W_OK) < 0)
        return fail_errno(error, "cannot move %s", from);
    int result = copy_tree(from, draft, 0, &(CopyBudget){0}, error);
    if (result == 0 && rename_in_init(draft, to) < 0)
        result = fail_errno(error, "cannot move %s to %s", from, to);
    if (result < 0) {
        remove_tree(AT_FDCWD, draft);
        return result;
    }
    result = remove_tree(AT_FDCWD, from);
    if (result < 0)
        return fail(error, -result, "%s was copied, but not removed: %s", from, strerror(-result));
    return 0;
}

int move_serve(Stream *stream, Reader *reader, Error *error) {
    cleanup_request FileRequest request = {0};
    struct stat status;
    TRY(parse_file_request(reader, &request, error));
    if (lstat(request.path, &status) < 0)
        return fail_errno(error, "%s", request.path);
    cleanup_account Account owner = {0};
    TRY(account_find(request.user, &owner, error));
    TRY(make_parents(request.destination, &owner, error));
    if (rename_in_init(request.path, request.destination) < 0) {
        if (errno != EXDEV)
            return fail_errno(error, "cannot move %s to %s", request.path, request.destination);
        TRY(move_by_copy(request.path, request.destination, error));
    }
    return finish_with_entry(stream, request.destination, error);
}
