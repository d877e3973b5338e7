#include "limits/disk/folder.h"

#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "confine/ids/id_range.h"
#include "limits/disk/protocol.h"
#include "store/tree.h"

/* Each level holds a descriptor. No path with more levels fits in PATH_MAX. */
#define DEPTH_MAX 2048
/* Empty files take no blocks, but the host has only so many inodes. */
#define ENTRY_BYTES_MIN 2048

typedef struct Measurement {
    Error error;
    uint64_t bytes;
} Measurement;

static int gain_rights_over_files(Error *error) {
    IdRange range;
    if (geteuid() == 0)
        return 0;
    TRY(id_range_find(&range, error));
    return id_range_enter(&range, error);
}

/* The code changes the tree meanwhile, so what has gone or turned into a link is passed over. */
static bool add_tree(int dir, const char *path, unsigned depth, uint64_t *total) {
    cleanup_dir DIR *entries = open_dir_beneath(dir, path);
    if (!entries)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EXDEV;
    for (const char *name; (name = next_entry(entries));) {
        struct stat status;
        if (fstatat(dirfd(entries), name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        bool folder = S_ISDIR(status.st_mode);
        uint64_t bytes = MAX((uint64_t)status.st_blocks * S_BLKSIZE, ENTRY_BYTES_MIN);
        *total += folder ? bytes : bytes / MAX(status.st_nlink, 1);
        if (folder && (depth == DEPTH_MAX || !add_tree(dirfd(entries), name, depth + 1, total)))
            return false;
    }
    return true;
}

/* Answers each byte with a Measurement. */
static _Noreturn void serve_as_walker(const Folder *folder, int socket) {
    Measurement answer = {0};
    close(KEEPER_FD);
    gain_rights_over_files(&answer.error);
    cleanup_close int top = open(folder->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        error_set_errno(&answer.error, "cannot open %s", folder->path);
    while (read_exactly(socket, &(char){0}, 1) == 0) {
        answer.bytes = 0;
        if (!add_tree(top, ".", 0, &answer.bytes))
            answer.bytes = FOLDER_UNMEASURABLE;
        write_all(socket, &answer, sizeof answer);
    }
    _exit(folder->lock >= 0 && tree_remove(AT_FDCWD, folder->path) < 0);
}

static int start_walker(Folder *folder, Error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot make a socket");
    cleanup_close int ours = ends[0], theirs = ends[1];
    if ((folder->walker = fork()) < 0)
        return fail_errno(error, "cannot start a process to measure the disk");
    if (folder->walker == 0) {
        close_fd(&ours);
        serve_as_walker(folder, theirs);
    }
    folder->socket = take_fd(&ours);
    return 0;
}

int folder_prepare_parent(const char *path, Error *error) {
    TRY(make_dirs(path, 0700, error));
    cleanup_close int parent = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (parent < 0 || fstat(parent, &status) < 0)
        return fail_errno(error, "cannot open %s", path);
    if (status.st_uid != geteuid())
        return fail(error, ENOTSUP, "%s belongs to another user", path);
    if ((status.st_mode & ALLPERMS) != 0700 && fchmod(parent, 0700) < 0)
        return fail_errno(error, "cannot close %s to other users", path);
    return 0;
}

static int open_locked(int dir, const char *path, int how) {
    cleanup_close int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || flock(fd, how) < 0 ? -1 : take_fd(&fd);
}

int folder_make(const char *parent, Folder *out, Error *error) {
    char name[21];
    random_hex(name, sizeof name);
    *out = (Folder){path_join(parent, name), .lock = -1, .socket = -1};
    /* This keeps a sweep from seeing the new folder before it is locked. */
    cleanup_close int making = open_locked(AT_FDCWD, parent, LOCK_SH);
    if (making < 0 || mkdirat(making, name, 0700) < 0 ||
        (out->lock = open_locked(making, name, LOCK_EX)) < 0)
        return fail_errno(error, "cannot create a folder in %s", parent);
    close_fd(&making);
    return start_walker(out, error);
}

int folder_borrow(const char *path, Folder *out, Error *error) {
    *out = (Folder){xstrdup(path), .lock = -1, .socket = -1};
    return start_walker(out, error);
}

int folder_measure(const Folder *folder, uint64_t *bytes, Error *error) {
    Measurement answer;
    if (write_all(folder->socket, "", 1) < 0 ||
        read_exactly(folder->socket, &answer, sizeof answer) < 0)
        return fail(error, EIO, "the process that measures the disk has ended");
    if (answer.error.code)
        return fail(error, answer.error.code, "cannot measure the disk: %s", answer.error.message);
    *bytes = answer.bytes;
    return 0;
}

void folder_close(Folder *folder) {
    close_fd(&folder->socket);
    if (folder->walker > 0)
        TEMP_FAILURE_RETRY(waitpid(folder->walker, NULL, 0));
    else if (folder->lock >= 0)
        rmdir(folder->path);
    close_fd(&folder->lock);
    free(TAKE(folder->path));
}

/* Returns the lock of the folder `name` if nobody held it, or -1. */
static int take_if_abandoned(const char *parent, const char *name) {
    cleanup_close int no_making = open_locked(AT_FDCWD, parent, LOCK_EX);
    return no_making < 0 ? -1 : open_locked(no_making, name, LOCK_EX | LOCK_NB);
}

int folder_sweep(const char *parent, Error *error) {
    TRY(gain_rights_over_files(error));
    cleanup_dir DIR *entries = opendir(parent);
    if (!entries)
        return fail_errno(error, "cannot open %s", parent);
    int result = 0;
    for (const char *name; (name = next_entry(entries));) {
        cleanup_close int lock = take_if_abandoned(parent, name);
        int removed = lock < 0 ? 0 : tree_remove(dirfd(entries), name);
        if (removed < 0 && removed != -ENOENT)
            result = fail(error, -removed, "cannot remove %s: %s", name, strerror(-removed));
    }
    return result;
}
