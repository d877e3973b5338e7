#include "guest/files/files.h"

#include "base/alloc.h"
#include "base/path.h"
#include "guest/files/labels.h"

static uint64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

int parse_file_request(Reader *reader, FileRequest *request, Error *error) {
    get_file_request(reader, request);
    if (!reader_done(reader) || request->path[0] != '/')
        return fail(error, EPROTO, "the file request is malformed");
    if (strlen(request->path) >= PATH_MAX || strlen(request->destination) >= PATH_MAX)
        return fail(error, ENAMETOOLONG, "the path is longer than %d bytes", PATH_MAX - 1);
    return 0;
}

void put_entry_of(Buf *out, int dir, const char *name, const char *path, const struct stat *status,
                  const char *labelled) {
    char link[PATH_MAX];
    cleanup_strv Strv labels = {0};
    if (labelled)
        labels_read(labelled, &labels);
    ssize_t size = S_ISLNK(status->st_mode) ? readlinkat(dir, name, link, sizeof link - 1) : 0;
    link[MAX(size, 0)] = '\0';
    struct stat target;
    bool leads_somewhere = size > 0 && labelled && fstatat(dir, name, &target, 0) == 0;
    put_entry(out, &(Entry){.path = (char *)path,
                            .link = link,
                            .mode = status->st_mode,
                            .uid = status->st_uid,
                            .gid = status->st_gid,
                            .target_mode = leads_somewhere ? target.st_mode : 0,
                            .size = (uint64_t)status->st_size,
                            .inode = status->st_ino,
                            .modified_ns = nanoseconds(status->st_mtim),
                            .changed_ns = nanoseconds(status->st_ctim),
                            .labels = labels});
}

void send_entry(Stream *stream, const char *path, const struct stat *status) {
    cleanup_buf Buf note = {0};
    put_entry_of(&note, AT_FDCWD, path, path, status, path);
    stream_note(stream, NOTE_ENTRY, &note);
}

int finish_with_entry(Stream *stream, const char *path, Error *error) {
    struct stat status;
    if (lstat(path, &status) < 0)
        return fail_errno(error, "%s", path);
    send_entry(stream, path, &status);
    stream_close(stream, NULL);
    return 0;
}

int make_parents(const char *path, const Account *owner, Error *error) {
    cleanup_free char *parent = path_dirname(path);
    bool missing = owner->known && access(parent, F_OK) < 0 && errno == ENOENT;
    if (missing)
        TRY(make_parents(parent, owner, error));
    TRY(make_dirs(parent, 0755, error));
    if (missing)
        account_take(owner, AT_FDCWD, parent);
    return 0;
}

int stat_serve(Stream *stream, Reader *reader, Error *error) {
    cleanup_request FileRequest request = {0};
    TRY(parse_file_request(reader, &request, error));
    return finish_with_entry(stream, request.path, error);
}

int mkdir_serve(Stream *stream, Reader *reader, Error *error) {
    cleanup_request FileRequest request = {0};
    TRY(parse_file_request(reader, &request, error));
    cleanup_account Account owner = {0};
    TRY(account_find(request.user, &owner, error));
    TRY(make_parents(request.path, &owner, error));
    struct stat status;
    if ((request.flags & FILE_MAY_EXIST) && stat(request.path, &status) == 0 &&
        S_ISDIR(status.st_mode))
        return finish_with_entry(stream, request.path, error);
    /* mkdir() applies the umask, and a mode that was asked for is meant as it is. */
    mode_t mode = (request.mode ?: 0755) & 0777;
    if (mkdir(request.path, mode) < 0 || ((mode & 022) && chmod(request.path, mode) < 0))
        return fail_errno(error, "cannot create the folder %s", request.path);
    account_take(&owner, AT_FDCWD, request.path);
    return finish_with_entry(stream, request.path, error);
}

int remove_serve(Stream *stream, Reader *reader, Error *error) {
    cleanup_request FileRequest request = {0};
    TRY(parse_file_request(reader, &request, error));
    int result = remove_tree(AT_FDCWD, request.path);
    if (result < 0)
        return fail(error, -result, "cannot remove %s: %s", request.path, strerror(-result));
    stream_close(stream, NULL);
    return 0;
}
