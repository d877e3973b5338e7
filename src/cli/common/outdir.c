/* Folders are resolved beneath a descriptor, with no link followed. Contents go to a new file that
 * is then renamed, so nothing that was there before, link or special file, is ever opened.
 *
 * The code chooses the names, so in a folder that could not be mounted for writing, such as a home,
 * each is held against the rules for mounts.
 *
 * A link is made only if whoever writes through it later reaches nothing that we would not have
 * written ourselves. */
#include "cli/common/outdir.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/common/tree.h"
#include "policy/mounts.h"

#define LINK_CHAIN_MAX 8

struct OutDir {
    int fd;
    char *guarded; /* its real path, if it holds a protected place */
    /* The file being written. */
    char *path;
    int parent, file;
    char temporary[24];
};

/* In any case of letters, since the host's filesystem may not tell them apart. */
static int check_outside_git(const char *path, Error *error) {
    cleanup_free char *lower = xstrdup(path);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((uint8_t)*at);
    if (path_has_segment(lower, ".git"))
        return fail(error, EACCES, "nothing is written beneath .git, where the host may run it");
    return 0;
}

static void forget_file(OutDir *dir) {
    if (*dir->temporary)
        unlinkat(dir->parent, dir->temporary, 0);
    *dir->temporary = '\0';
    close_fd(&dir->file);
    close_fd(&dir->parent);
    free(TAKE(dir->path));
}

/* Refuses a folder in which no ordinary name could be written. */
static int check_usable(const char *path, Error *error) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
        return fail(error, ENOTDIR, "cannot write to %s: %s", path, strerror(ENOTDIR));
    cleanup_free char *cwd = path[0] == '/' ? xstrdup("/") : getcwd(NULL, 0);
    if (!cwd)
        return fail_errno(error, "cannot find the current folder");
    cleanup_free char *absolute = path_join(cwd, path);
    if (mount_check_destination(absolute, "file", error) < 0)
        return fail_prefix(error, "cannot write to %s", path);
    return check_outside_git(path, error);
}

int outdir_open(const char *path, OutDir **out, Error *error) {
    TRY(check_usable(path, error));
    TRY(make_dirs(path, 0777, error));
    cleanup_free char *real = realpath(path, NULL);
    cleanup_close int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!real || fd < 0 || access(path, W_OK) < 0)
        return fail_errno(error, "cannot write to %s", path);
    TRY(check_outside_git(real, error));
    *out = NEW(OutDir);
    **out = (OutDir){.fd = take_fd(&fd), .parent = -1, .file = -1};
    if (mount_check_destination(real, "", &(Error){0}) < 0)
        (*out)->guarded = TAKE(real);
    return 0;
}

void outdir_free(OutDir *dir) {
    if (!dir)
        return;
    forget_file(dir);
    close(dir->fd);
    free(dir->guarded);
    free(dir);
}

/* Where a link at `path` leads. ".." may only begin its target, where it climbs folders that are
 * known to be real. After a name, which could be a link, it might lead anywhere. */
static int resolve_link(const char *path, const char *link, char **target, Error *error) {
    cleanup_free char *folder = path_dirname(path);
    cleanup_free char *joined = path_join(folder, link);
    const char *names = link;
    while (text_after(names, "../") || text_after(names, "./"))
        names = strchr(names, '/') + 1;
    *target = path_normalize(joined);
    if (path_check_relative(*target, NULL) < 0 ||
        (path_has_segment(names, "..") && !streq(names, "..")))
        return fail(error, EXDEV, "it is a link that is absolute or could lead out of the folder");
    return check_outside_git(*target, error);
}

/* The folders on a link's way must exist, since a link cannot replace a folder. Its last name may
 * be missing, or another link, since whatever link is put there later passes this check too. */
static int check_link(const OutDir *dir, const char *path, const char *link, unsigned hops,
                      Error *error) {
    cleanup_free char *target = NULL;
    TRY(resolve_link(path, link, &target, error));
    cleanup_free char *folder = path_dirname(target);
    cleanup_close int parent = open_beneath(dir->fd, folder, O_PATH | O_DIRECTORY, 0);
    if (parent < 0)
        return fail(error, -parent, "it is a link into a folder that is missing, or is a link too");
    struct stat status;
    if (fstatat(parent, path_basename(target), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot see where it leads");
    if (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode))
        return 0;
    char next[PATH_MAX] = {0};
    if (hops == LINK_CHAIN_MAX || readlinkat(parent, path_basename(target), next, PATH_MAX - 1) < 0)
        return fail(error, ELOOP, "it is a link to a special file, or through too many others");
    return check_link(dir, target, next, hops + 1, error);
}

/* A read-only file is replaced only by another read-only file, so that a tree can be copied a
 * second time. */
static int check_replaceable(const OutDir *dir, const Entry *entry, Error *error) {
    struct stat old;
    if (fstatat(dir->parent, path_basename(entry->path), &old, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(old.st_mode) && !(old.st_mode & 0222) && (entry->mode & 0222))
        return fail(error, EACCES, "the file that it would replace is read-only");
    return 0;
}

static int open_parent(OutDir *dir, const char *path, Error *error) {
    forget_file(dir);
    TRY(path_check_relative(path, error));
    TRY(check_outside_git(path, error));
    if (dir->guarded)
        TRY(mount_check_destination(dir->guarded, path, error));
    cleanup_free char *parent = path_dirname(path);
    dir->parent = make_dirs_beneath(dir->fd, parent, 0777);
    if (dir->parent < 0)
        return fail(error, -dir->parent, "its folder is a link, a file or unwritable: %s",
                    strerror(-dir->parent));
    return 0;
}

static int make_folder(OutDir *dir, const Entry *entry, Error *error) {
    const char *name = path_basename(entry->path);
    struct stat status;
    TRY(open_parent(dir, entry->path, error));
    if (mkdirat(dir->parent, name, tree_copy_mode(entry->mode) & 0777) == 0)
        return 0;
    if (errno != EEXIST || fstatat(dir->parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot create it");
    return S_ISDIR(status.st_mode) ? 0 : fail(error, ENOTDIR, "a file or a link has its name");
}

/* Makes the file or link under a temporary name. */
static int begin_file(OutDir *dir, const Entry *entry, Error *error) {
    bool is_link = S_ISLNK(entry->mode);
    if (is_link && dir->guarded)
        return fail(error, EACCES, "no link is made in a folder that holds a protected place");
    TRY(open_parent(dir, entry->path, error));
    TRY(check_replaceable(dir, entry, error));
    if (is_link)
        TRY(check_link(dir, entry->path, entry->link, 0, error));
    char suffix[13], name[sizeof dir->temporary];
    random_hex(suffix, sizeof suffix);
    snprintf(name, sizeof name, ".hutch-%s", suffix);
    if (!is_link)
        dir->file = openat(dir->parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                           tree_copy_mode(entry->mode) & 0777);
    if (is_link ? symlinkat(entry->link, dir->parent, name) < 0 : dir->file < 0)
        return fail_errno(error, "cannot create it");
    memcpy(dir->temporary, name, sizeof name);
    dir->path = xstrdup(entry->path);
    return 0;
}

static int publish(OutDir *dir) {
    if ((dir->file >= 0 && close(take_fd(&dir->file)) < 0) ||
        renameat(dir->parent, dir->temporary, dir->parent, path_basename(dir->path)) < 0)
        return -errno;
    *dir->temporary = '\0';
    return 0;
}

int outdir_write(OutDir *dir, const Entry *entry, const void *data, size_t size, Error *error) {
    if (S_ISDIR(entry->mode))
        return make_folder(dir, entry, error);
    if (S_ISLNK(entry->mode) || !dir->path || !streq(dir->path, entry->path))
        TRY(begin_file(dir, entry, error));
    int result = data ? write_all(dir->file, data, size) : publish(dir);
    if (!data || result < 0)
        forget_file(dir);
    return result < 0 ? fail(error, -result, "cannot write it: %s", strerror(-result)) : 0;
}
