#include "confine/inspect.h"

#include <sys/stat.h>

#include "base/path.h"
#include "confine/worktrees.h"

typedef struct Walk {
    const Layout *layout;
    const LayoutMount *mount;
    bool sockets_blocked;
    Protected *protected; /* NULL where nothing can be written */
    size_t entries;
} Walk;

static int walk_folder(Walk *walk, int parent, const char *name, const char *path, unsigned depth,
                       Error *error);

static int check_type(const Walk *walk, unsigned type, const char *path, Error *error) {
    if (type == DT_FIFO || (type == DT_SOCK && !walk->sockets_blocked))
        return fail(error, MOUNT_REFUSED,
                    "%s is a %s, through which the code could reach a process on the host. Remove "
                    "it, or mount a folder without it",
                    path, type == DT_FIFO ? "FIFO" : "socket");
    return 0;
}

/* If that cannot be told, the answer is yes, which protects more. */
static bool has_entry(int dir, const char *name) {
    return faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
           (errno != ENOENT && errno != EACCES);
}

/* True of .git, and of the folders of submodules, worktrees and bare repositories. */
static bool is_git_dir(int dir, const char *path) {
    return streq(path_basename(path), ".git") ||
           (has_entry(dir, "HEAD") && (has_entry(dir, "objects") || has_entry(dir, "commondir")));
}

static bool is_run_by_git(int dir, const char *dir_path, const char *name, unsigned type) {
    /* A .git that is no folder points to one. */
    if (streq(name, ".git"))
        return type != DT_DIR;
    return (streq(name, "hooks") || streq(name, "config") || streq(name, "config.worktree") ||
            streq(name, "commondir") || streq(name, "gitdir")) &&
           is_git_dir(dir, dir_path);
}

static bool is_record_of_unseen_worktree(const Walk *walk, int dir, const char *dir_path,
                                         const char *path) {
    if (!streq(path_basename(dir_path), "worktrees"))
        return false;
    cleanup_close int record = open_beneath(dir, path_basename(path), O_PATH | O_DIRECTORY, 0);
    return record >= 0 && has_entry(record, "gitdir") && has_entry(record, "commondir") &&
           !worktree_is_shown(walk->layout, walk->mount, record, path);
}

/* A folder above it could be moved aside as well, and a copy put in its place. */
static void pin_with_parents(Protected *protected, const char *path) {
    if (streq(path, ".") || !path[0] || strv_contains(&protected->pinned, path))
        return;
    cleanup_free char *parent = path_dirname(path);
    pin_with_parents(protected, parent);
    strv_add(&protected->pinned, path);
}

static int walk_entry(Walk *walk, int dir, const char *dir_path, const struct dirent *entry,
                      unsigned depth, Error *error) {
    if (++walk->entries > INSPECT_ENTRIES_MAX)
        return fail(error, E2BIG, "it holds more than %d files; mount a smaller folder",
                    INSPECT_ENTRIES_MAX);
    unsigned type = entry->d_type;
    struct stat status;
    if (type == DT_UNKNOWN && fstatat(dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        type = IFTODT(status.st_mode);
    cleanup_free char *path = path_join(dir_path, entry->d_name);
    TRY(check_type(walk, type, path, error));

    Protected *protected = walk->protected;
    if (protected && (is_run_by_git(dir, dir_path, entry->d_name, type) ||
                      is_record_of_unseen_worktree(walk, dir, dir_path, path))) {
        if (type == DT_LNK)
            return fail(error, MOUNT_REFUSED,
                        "%s is a symbolic link, so it cannot be kept read-only, and git on the "
                        "host would run what the code put there. Mount the folder read-only",
                        path);
        pin_with_parents(protected, dir_path);
        strv_add(&protected->read_only, path);
        walk->protected = NULL;
    } else if (protected && streq(entry->d_name, ".git")) {
        pin_with_parents(protected, path);
    }
    int result = type == DT_DIR ? walk_folder(walk, dir, entry->d_name, path, depth + 1, error) : 0;
    walk->protected = protected;
    return result;
}

static int walk_folder(Walk *walk, int parent, const char *name, const char *path, unsigned depth,
                       Error *error) {
    if (depth > INSPECT_DEPTH_MAX)
        return fail(error, ELOOP, "its folders nest more than %d deep", INSPECT_DEPTH_MAX);
    cleanup_close int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    /* What we cannot enter, the code cannot either, unless it may change the folder's mode. */
    struct stat status;
    if (fd < 0 && errno == EACCES && faccessat(parent, name, X_OK, AT_EACCESS) < 0 &&
        fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        !(walk->protected && status.st_uid == geteuid()))
        return 0;
    if (fd < 0 && errno == ENOENT)
        return 0;
    cleanup_dir DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        return fail_errno(error, "cannot look through %s", path[0] ? path : "it");
    take_fd(&fd);
    for (struct dirent *entry; errno = 0, (entry = readdir(dir));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            TRY(walk_entry(walk, dirfd(dir), path, entry, depth, error));
    return errno ? fail_errno(error, "cannot look through %s", path[0] ? path : "it") : 0;
}

int inspect_mount(const Layout *layout, const LayoutMount *mount, int fd, bool sockets_blocked,
                  Protected *out, Error *error) {
    Walk walk = {layout, mount, sockets_blocked, mount->flags & MOUNT_WRITABLE ? out : NULL};
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(error, "cannot look at it");
    if (S_ISDIR(status.st_mode))
        return walk_folder(&walk, fd, ".", "", 0, error);
    return S_ISREG(status.st_mode)
               ? 0
               : fail(error, MOUNT_REFUSED, "it is neither a file nor a folder");
}

void protected_clear(Protected *protected) {
    strv_clear(&protected->pinned);
    strv_clear(&protected->read_only);
}
