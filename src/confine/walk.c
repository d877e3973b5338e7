#include "confine/walk.h"

#include <sys/stat.h>

#include "base/path.h"

static int visit(Walk *walk, int dir, const char *dir_path, const struct dirent *found,
                 Error *error) {
    if (++walk->entries > WALK_ENTRIES_MAX)
        return fail(error, E2BIG, "it holds more than %d files; mount a smaller folder",
                    WALK_ENTRIES_MAX);
    unsigned type = found->d_type;
    struct stat status;
    if (type == DT_UNKNOWN && fstatat(dir, found->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        type = IFTODT(status.st_mode);
    cleanup_free char *path = path_join(dir_path, found->d_name);
    return walk->visit(walk, &(WalkEntry){dir, dir_path, path, found->d_name, type}, error);
}

static int walk_folder(Walk *walk, int parent, const char *name, const char *path, Error *error) {
    if (walk->depth > WALK_DEPTH_MAX)
        return fail(error, ELOOP, "its folders nest more than %d deep", WALK_DEPTH_MAX);
    cleanup_close int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    /* What we cannot enter, the code cannot either, unless it may change the folder's mode. */
    struct stat status;
    if (fd < 0 && errno == EACCES && faccessat(parent, name, X_OK, AT_EACCESS) < 0 &&
        fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        !(walk->writable && status.st_uid == geteuid()))
        return 0;
    if (fd < 0 && errno == ENOENT)
        return 0;
    cleanup_dir DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        return fail_errno(error, "cannot look through %s", path[0] ? path : "it");
    take_fd(&fd);
    for (struct dirent *entry; errno = 0, (entry = readdir(dir));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            TRY(visit(walk, dirfd(dir), path, entry, error));
    return errno ? fail_errno(error, "cannot look through %s", path[0] ? path : "it") : 0;
}

int walk_top(Walk *walk, int fd, Error *error) {
    return walk_folder(walk, fd, ".", "", error);
}

int walk_into(Walk *walk, const WalkEntry *entry, Error *error) {
    if (entry->type != DT_DIR)
        return 0;
    walk->depth++;
    int result = walk_folder(walk, entry->dir, entry->name, entry->path, error);
    walk->depth--;
    return result;
}
