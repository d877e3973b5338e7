#include "confine/inspect.h"

#include <sys/stat.h>

#include "base/path.h"
#include "confine/walk.h"
#include "confine/worktrees.h"

typedef struct Inspection {
    Walk walk; /* `writable` is false beneath what is kept read-only */
    const Layout *layout;
    const LayoutMount *mount;
    bool sockets_blocked;
    Protected *protected;
} Inspection;

static int check_type(const Inspection *inspection, unsigned type, const char *path, Error *error) {
    if (type == DT_FIFO || (type == DT_SOCK && !inspection->sockets_blocked))
        return fail_as(
            error, ERROR_MOUNT_REFUSED,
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

/* Code can move HEAD and objects aside for the next run, but not what is kept read-only. */
static bool has_git_settings(int dir) {
    cleanup_free char *config = git_read_file(dir, "config");
    return (config && strcasestr(config, "\trepositoryformatversion")) ||
           (has_entry(dir, "gitdir") && has_entry(dir, "commondir"));
}

/* True of .git, and of the folders of submodules, worktrees and bare repositories. */
static bool is_git_dir(int dir, const char *path) {
    return streq(path_basename(path), ".git") || has_git_settings(dir) ||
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

static bool is_record_of_unseen_worktree(const Inspection *inspection, int dir,
                                         const char *dir_path, const char *path) {
    if (!streq(path_basename(dir_path), "worktrees"))
        return false;
    cleanup_close int record = open_beneath(dir, path_basename(path), O_PATH | O_DIRECTORY, 0);
    return record >= 0 && has_entry(record, "gitdir") && has_entry(record, "commondir") &&
           !worktree_is_shown(inspection->layout, inspection->mount, record, path);
}

/* A folder above it could be moved aside as well, and a copy put in its place. */
void protected_pin(Protected *protected, const char *path) {
    if (streq(path, ".") || !path[0] || strv_contains(&protected->pinned, path))
        return;
    cleanup_free char *parent = path_dirname(path);
    protected_pin(protected, parent);
    strv_add(&protected->pinned, path);
}

static void keep_read_only(Protected *protected, const char *dir_path, const char *name) {
    cleanup_free char *path = path_join(dir_path, name);
    protected_pin(protected, dir_path);
    if (!strv_contains(&protected->read_only, path))
        strv_add(&protected->read_only, path);
}

/* Only what exists can be mounted on. Empty, each of these means to git what its absence does. */
static int add_missing(Inspection *inspection, const WalkEntry *head, const char *name, bool folder,
                       Error *error) {
    struct stat parent;
    if (has_entry(head->dir, name) || fstat(head->dir, &parent) < 0)
        return 0;
    int made =
        folder ? mkdirat(head->dir, name, 0777) : mknodat(head->dir, name, S_IFREG | 0666, 0);
    /* Where we cannot, the code cannot either, unless it may change the folder's mode. */
    if (made < 0 && (errno == EROFS || (errno == EACCES && parent.st_uid != geteuid())))
        return 0;
    if (made < 0 && errno != EEXIST)
        return fail_errno(error, "cannot create %s in %s, to keep it read-only", name,
                          head->dir_path);
    struct stat status;
    cleanup_close int fd = open_beneath(head->dir, name, O_PATH, 0);
    if (made == 0 && geteuid() == 0 && fstat(fd, &status) == 0 && status.st_uid != parent.st_uid &&
        (folder ? S_ISDIR(status.st_mode) : status.st_size == 0) &&
        fchownat(fd, "", parent.st_uid, parent.st_gid, AT_EMPTY_PATH) < 0)
        return fail_errno(error, "cannot give %s in %s to its owner", name, head->dir_path);
    keep_read_only(inspection->protected, head->dir_path, name);
    return 0;
}

/* Git reads config.worktree only if the repository's config says so. In doubt it does. */
static bool has_worktree_config(int repository) {
    cleanup_free char *config = git_read_file(repository, "config");
    return !config || strcasestr(config, "worktreeConfig");
}

/* A bare repository within a project is left as it is: it may be a test's fixture. */
static int complete_git_dir(Inspection *inspection, const WalkEntry *head, Error *error) {
    if (head->dir_path[0] && !path_has_segment(head->dir_path, ".git"))
        return 0;
    bool linked = has_entry(head->dir, "commondir") && has_entry(head->dir, "gitdir");
    if (!linked && !(has_entry(head->dir, "objects") && has_entry(head->dir, "refs")))
        return 0;
    if (!linked) {
        TRY(add_missing(inspection, head, "hooks", true, error));
        TRY(add_missing(inspection, head, "config", false, error));
    }
    cleanup_close int repository = openat(head->dir, linked ? "../.." : ".", O_PATH | O_CLOEXEC);
    return has_worktree_config(repository)
               ? add_missing(inspection, head, "config.worktree", false, error)
               : 0;
}

static int inspect_entry(Walk *walk, const WalkEntry *entry, Error *error) {
    Inspection *inspection = (Inspection *)walk;
    TRY(check_type(inspection, entry->type, entry->path, error));
    bool writable = walk->writable;
    if (writable &&
        (is_run_by_git(entry->dir, entry->dir_path, entry->name, entry->type) ||
         is_record_of_unseen_worktree(inspection, entry->dir, entry->dir_path, entry->path))) {
        if (entry->type == DT_LNK)
            return fail_as(error, ERROR_MOUNT_REFUSED,
                           "%s is a symbolic link, so it cannot be kept read-only, and git on the "
                           "host would run what the code put there. Mount the folder read-only",
                           entry->path);
        keep_read_only(inspection->protected, entry->dir_path, entry->name);
        walk->writable = false;
    } else if (writable && streq(entry->name, ".git")) {
        protected_pin(inspection->protected, entry->path);
    } else if (writable && streq(entry->name, "HEAD")) {
        TRY(complete_git_dir(inspection, entry, error));
    }
    int result = walk_into(walk, entry, error);
    walk->writable = writable;
    return result;
}

int inspect_mount(const Layout *layout, const LayoutMount *mount, int fd, bool sockets_blocked,
                  Protected *out, Error *error) {
    Inspection inspection = {
        {inspect_entry, mount->flags & MOUNT_WRITABLE}, layout, mount, sockets_blocked, out};
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(error, "cannot look at it");
    if (S_ISDIR(status.st_mode))
        return walk_top(&inspection.walk, fd, error);
    return S_ISREG(status.st_mode)
               ? 0
               : fail_as(error, ERROR_MOUNT_REFUSED, "it is neither a file nor a folder");
}

void protected_clear(Protected *protected) {
    strv_clear(&protected->pinned);
    strv_clear(&protected->read_only);
    strv_clear(&protected->hidden);
}
