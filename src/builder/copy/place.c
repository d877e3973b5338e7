#include "builder/copy/place.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "builder/copy/mode.h"
#include "builder/copy/owner.h"
#include "builder/copy/resolve.h"
#include "store/files/attributes.h"

#define ITEM_BYTES_MIN (4 * KIB)

static bool is_folder(int root, const char *path) {
    cleanup_close int fd = open_beneath(root, path, O_PATH | O_DIRECTORY, 0);
    return fd >= 0;
}

int placer_open(Placer *placer, Error *error) {
    const Placement *placement = placer->placement;
    TRY(resolve_in_root(placer->root, placement->destination, NULL, NULL, &placer->destination,
                        error));
    placer->is_folder =
        text_ends_with(placement->destination, "/") || is_folder(placer->root, placer->destination);
    return owner_find(placer->root, placement->owner, &placer->uid, &placer->gid, error);
}

void placer_close(Placer *placer) {
    free(TAKE(placer->destination));
}

static int fit_owner(Placer *placer, struct stat *status, Error *error) {
    if (placer->placement->owner[0]) {
        status->st_uid = placer->uid;
        status->st_gid = placer->gid;
    }
    if (status->st_uid < placer->id_count && status->st_gid < placer->id_count)
        return 0;
    if (placer->id_count > 1)
        return fail(error, ERANGE, "its owner %u:%u is beyond %u; give another with --chown",
                    status->st_uid, status->st_gid, placer->id_count - 1);
    placer->lost_owners = true;
    status->st_uid = status->st_gid = 0;
    return 0;
}

/* Whatever is made takes a block of the host's disk, or an inode. */
static int count(Placer *placer, uint64_t size, Error *error) {
    uint64_t most = placer->placement->bytes_max;
    size = MAX(size, ITEM_BYTES_MIN);
    if (size > most - placer->bytes)
        return fail(error, EFBIG,
                    "the files take more than %llu MB; raise --disk, or free space on the host",
                    (unsigned long long)(most / MIB));
    placer->bytes += size;
    return 0;
}

/* Opens a folder whose path is free of links, and makes what is missing of it. */
static int make_folders(Placer *placer, const char *path, Error *error) {
    cleanup_close int dir = open_beneath(placer->root, path, O_PATH | O_DIRECTORY, 0);
    if (dir != -ENOENT)
        return dir < 0
                   ? fail(error, -dir, "cannot use /%.300s as a folder: %s", path, strerror(-dir))
                   : take_fd(&dir);
    cleanup_free char *above = path_dirname(path);
    struct stat status = {.st_mode = S_IFDIR | 0755, .st_mtim.tv_nsec = UTIME_NOW};
    TRY(count(placer, 0, error));
    TRY(dir = make_folders(placer, above, error));
    if (mkdirat(dir, path_basename(path), 0700) < 0)
        return fail_errno(error, "cannot make /%.300s", path);
    TRY(fit_owner(placer, &status, error));
    TRY(attributes_set(dir, path_basename(path), &status, error));
    int made = open_beneath(dir, path_basename(path), O_PATH | O_DIRECTORY, 0);
    return made < 0 ? fail(error, -made, "cannot open /%.300s: %s", path, strerror(-made)) : made;
}

/* Where a path within the destination lies in the root. A last link is followed only if asked. */
static int locate(const Placer *placer, const char *path, bool follow, char **out, Error *error) {
    cleanup_free char *whole = join_relative(placer->destination, path), *above = NULL;
    cleanup_free char *start = follow ? xstrdup(whole) : path_dirname(whole);
    TRY(resolve_in_root(placer->root, start, NULL, NULL, &above, error));
    *out = join_relative(above, follow ? "." : path_basename(whole));
    return 0;
}

static int link_to_first(const Placer *placer, const Item *item, int dir, const char *name,
                         Error *error) {
    cleanup_free char *first = NULL;
    TRY(locate(placer, item->link, false, &first, error));
    cleanup_free char *above = path_dirname(first);
    cleanup_close int from = open_beneath(placer->root, above, O_PATH | O_DIRECTORY, 0);
    if (from < 0 || linkat(from, path_basename(first), dir, name, 0) < 0)
        return fail_errno(error, "cannot link it to %.300s", item->link);
    return 0;
}

static int write_file(int dir, const char *name, ContentWriter *writer, const void *arg,
                      Error *error) {
    cleanup_close int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? fail_errno(error, "cannot create it") : writer(arg, fd, error);
}

/* Makes anything but a regular file. */
static int make_node(const Item *item, int dir, const char *name, Error *error) {
    mode_t mode = item->status.st_mode;
    int result = S_ISDIR(mode)   ? mkdirat(dir, name, 0700)
                 : S_ISLNK(mode) ? symlinkat(item->link, dir, name)
                                 : mkfifoat(dir, name, 0600);
    return result < 0 && !(S_ISDIR(mode) && errno == EEXIST) ? fail_errno(error, "cannot create it")
                                                             : 0;
}

/* The first item decides whether a destination that is not known to be a folder is one. */
static int choose_path(Placer *placer, const Item *item, char **out, Error *error) {
    if (!placer->is_folder && placer->items > 0)
        return fail(error, ENOTDIR, "with several sources, the destination must end with /");
    placer->is_folder |= !item->named;
    return locate(placer, placer->is_folder ? item->path : ".", S_ISDIR(item->status.st_mode), out,
                  error);
}

/* A file replaces a file and folders merge, but neither replaces the other. */
static int clear_way(int dir, const char *path, bool for_folder, Error *error) {
    struct stat status;
    if (fstatat(dir, path_basename(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    if (S_ISDIR(status.st_mode) != for_folder)
        return fail(error, EEXIST, "/%.300s is %sa folder in the image", path,
                    for_folder ? "not " : "");
    if (!for_folder && unlinkat(dir, path_basename(path), 0) < 0)
        return fail_errno(error, "cannot replace /%.300s", path);
    return 0;
}

int placer_add_written(Placer *placer, const Item *item, ContentWriter *writer, const void *arg,
                       Error *error) {
    struct stat status = item->status;
    cleanup_free char *path = NULL;
    TRY(choose_path(placer, item, &path, error));
    TRY(count(placer, S_ISREG(status.st_mode) && !item->link[0] ? (uint64_t)status.st_size : 0,
              error));
    if (++placer->items > COPIED_ITEMS_MAX)
        return fail(error, EFBIG, "there are more than %d files", COPIED_ITEMS_MAX);
    bool is_destination = streq(item->path, ".") && !placer->placement->dresses_destination;
    cleanup_free char *above = is_destination ? xstrdup(path) : path_dirname(path);
    cleanup_close int dir = make_folders(placer, above, error);
    if (dir < 0 || is_destination)
        return MIN(dir, 0);

    const char *name = path_basename(path);
    TRY(clear_way(dir, path, S_ISDIR(status.st_mode), error));
    if (S_ISREG(status.st_mode) && item->link[0])
        return link_to_first(placer, item, dir, name, error);
    TRY(S_ISREG(status.st_mode) ? write_file(dir, name, writer, arg, error)
                                : make_node(item, dir, name, error));
    TRY(fit_owner(placer, &status, error));
    if (placer->placement->mode[0])
        TRY(mode_apply(placer->placement->mode, &status.st_mode, error));
    return attributes_copy(dir, name, &status, item->has_xattrs ? item->fd : -1, error);
}

static int write_item(const void *arg, int to, Error *error) {
    char block[64 * KIB];
    for (off_t done = 0;;) {
        ssize_t size = item_read(arg, done, block, sizeof block, error);
        if (size <= 0)
            return (int)size;
        int result = write_all(to, block, (size_t)size);
        if (result < 0)
            return fail(error, -result, "cannot write it: %s", strerror(-result));
        done += size;
    }
}

int placer_add(void *placer, const Item *item, Error *error) {
    return placer_add_written(placer, item, write_item, item, error);
}
