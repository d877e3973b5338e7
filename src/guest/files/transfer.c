/* STREAM_READ and STREAM_WRITE: a regular file's contents, in constant memory. And STREAM_LINK. */
#include <time.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "guest/files/draft.h"
#include "guest/files/files.h"
#include "guest/files/labels.h"

typedef struct FileTransfer {
    Stream *stream;
    int fd;
    char *path;
    uint64_t left; /* reading */
    char *draft;   /* writing: the file being filled, which is removed on failure */
    char *target;  /* writing: `path`, with links resolved if it exists */
    Account owner; /* writing: of a new file and of the folders made for it */
    bool force;
} FileTransfer;

static void transfer_free(FileTransfer *transfer) {
    if (!transfer)
        return;
    if (transfer->draft)
        unlink(transfer->draft);
    close_fd(&transfer->fd);
    free(transfer->path);
    free(transfer->draft);
    free(transfer->target);
    account_clear(&transfer->owner);
    free(transfer);
}
DEFINE_CLEANUP(FileTransfer, transfer_free)

static FileTransfer *transfer_new(Stream *stream, const char *path) {
    FileTransfer *transfer = NEW(FileTransfer);
    *transfer = (FileTransfer){.stream = stream, .fd = -1, .path = xstrdup(path)};
    return transfer;
}

static void end_transfer(FileTransfer *transfer, const Error *why) {
    stream_close(transfer->stream, why);
    transfer_free(transfer);
}

static void on_closed(void *arg, const Error *why) {
    transfer_free(arg);
}

static int check_regular(const char *path, const struct stat *status, Error *error) {
    if (S_ISDIR(status->st_mode))
        return fail(error, EISDIR, "%s is a folder", path);
    return S_ISREG(status->st_mode) ? 0 : fail(error, EINVAL, "%s is not a regular file", path);
}

static void send_contents(void *arg) {
    static char chunk[MUX_DATA_MAX];
    FileTransfer *transfer = arg;
    while (transfer->left > 0) {
        size_t room = stream_room(transfer->stream);
        if (room == 0)
            return;
        ssize_t got = read(transfer->fd, chunk, MIN(transfer->left, MIN(room, sizeof chunk)));
        if (got <= 0) {
            Error error;
            error_set(&error, got < 0 ? EIO : ESTALE, "cannot read %s: %s", transfer->path,
                      got < 0 ? strerror(errno) : "it became shorter meanwhile");
            end_transfer(transfer, &error);
            return;
        }
        stream_write(transfer->stream, LANE_CONTENTS, chunk, (size_t)got);
        transfer->left -= (uint64_t)got;
    }
    end_transfer(transfer, NULL);
}

int read_serve(Stream *stream, Reader *reader, Error *error) {
    static const StreamHandler handler = {.writable = send_contents, .closed = on_closed};
    cleanup_request FileRequest request = {0};
    TRY(parse_file_request(reader, &request, error));
    if (request.flags & FILE_NO_LINKS) {
        cleanup_free char *real = realpath(request.path, NULL);
        if (real && !streq(real, request.path))
            return fail(error, ELOOP, "%s leads through a symbolic link", request.path);
    }
    cleanup(transfer_free_p) FileTransfer *transfer = transfer_new(stream, request.path);
    struct stat status;
    /* Without O_NONBLOCK, a FIFO would stop PID 1 here. */
    transfer->fd = open(request.path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (transfer->fd < 0 || fstat(transfer->fd, &status) < 0)
        return fail_errno(error, "cannot read %s", request.path);
    TRY(check_regular(request.path, &status, error));

    transfer->left = (uint64_t)status.st_size;
    stream_attach(stream, &handler, transfer);
    send_entry(stream, request.path, &status);
    send_contents(TAKE(transfer));
    return 0;
}

static void on_contents(void *arg, unsigned lane, const void *data, size_t size) {
    FileTransfer *transfer = arg;
    int result = write_all(transfer->fd, data, size);
    if (result < 0) {
        Error error;
        error_set(&error, -result, "cannot write %s: %s", transfer->path, strerror(-result));
        end_transfer(transfer, &error);
    }
}

/* rename() asks only for the right to change the folder, so the file's own is checked here. */
static int check_writable(const char *path, bool force, Error *error) {
    if (!force && access(path, W_OK) < 0 && errno != ENOENT)
        return fail_errno(error, "cannot write %s", path);
    return 0;
}

static int commit(FileTransfer *transfer, Error *error) {
    /* The kernel stamps files with a clock that ticks every few milliseconds. A finer time makes
     * sure that a change within the same tick still shows as one. */
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
    clock_gettime(CLOCK_REALTIME, &times[1]);
    futimens(transfer->fd, times);
    /* Some filesystems tell only on closing that they could not keep what was written. */
    if (close(take_fd(&transfer->fd)) < 0)
        return fail_errno(error, "cannot write %s", transfer->path);
    TRY(check_writable(transfer->target, transfer->force, error));
    TRY(draft_publish(transfer->draft, transfer->target, &transfer->owner, error));
    free(TAKE(transfer->draft));
    return finish_with_entry(transfer->stream, transfer->path, error);
}

static void on_contents_end(void *arg, unsigned lane) {
    Error error;
    if (commit(arg, &error) < 0)
        end_transfer(arg, &error);
    else
        transfer_free(arg);
}

/* Leaves `existing` as it is if there is no such file yet. */
static int find_target(FileTransfer *transfer, struct stat *existing, Error *error) {
    const char *path = transfer->path;
    struct stat link;
    if (stat(path, existing) == 0) {
        TRY(check_regular(path, existing, error));
        TRY(check_writable(path, transfer->force, error));
        transfer->target = realpath(path, NULL);
    } else if (errno == ENOENT) {
        if (lstat(path, &link) == 0)
            return fail(error, EEXIST, "%s is a symbolic link that leads nowhere", path);
        transfer->target = xstrdup(path);
    }
    return transfer->target ? 0 : fail_errno(error, "cannot write %s", path);
}

int write_serve(Stream *stream, Reader *reader, Error *error) {
    static const StreamHandler handler = {on_contents, on_contents_end, .closed = on_closed};
    cleanup_request FileRequest request = {0};
    TRY(parse_file_request(reader, &request, error));
    cleanup(transfer_free_p) FileTransfer *transfer = transfer_new(stream, request.path);
    struct stat existing = {0};
    transfer->force = request.flags & FILE_FORCE;
    TRY(account_find(request.user, &transfer->owner, error));
    TRY(find_target(transfer, &existing, error));
    cleanup_free char *draft = draft_name(transfer->target, existing.st_mode != 0);
    transfer->fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (transfer->fd < 0)
        return fail_errno(error, "cannot write %s", request.path);
    transfer->draft = TAKE(draft);
    if (existing.st_mode)
        account_keep_owner(&existing, transfer->fd, "");
    else
        account_take(&transfer->owner, transfer->fd, "");
    /* In this order, since a read-only file takes no labels. A filesystem that keeps no modes
     * refuses to set one, and the entry that is sent back shows what it gave instead. */
    TRY(labels_write(transfer->fd, &request.labels, error));
    fchmod(transfer->fd, (request.mode ?: existing.st_mode ?: 0644) & 0777);
    stream_attach(stream, &handler, TAKE(transfer));
    return 0;
}

int link_serve(Stream *stream, Reader *reader, Error *error) {
    cleanup_request FileRequest request = {0};
    TRY(parse_file_request(reader, &request, error));
    cleanup_account Account owner = {0};
    TRY(account_find(request.user, &owner, error));
    struct stat existing;
    bool exists = lstat(request.path, &existing) == 0;
    if (exists && !S_ISLNK(existing.st_mode)) {
        TRY(check_regular(request.path, &existing, error));
        TRY(check_writable(request.path, request.flags & FILE_FORCE, error));
    }
    cleanup_free char *draft = draft_name(request.path, exists);
    if (symlink(request.destination, draft) < 0)
        return fail_errno(error, "cannot create the link %s", request.path);
    account_take(&owner, AT_FDCWD, draft);
    int result = draft_publish(draft, request.path, &owner, error);
    if (result < 0)
        unlink(draft);
    return result < 0 ? result : finish_with_entry(stream, request.path, error);
}
