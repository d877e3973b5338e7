#include "store/files/flatten.h"

#include "base/path.h"
#include "base/text.h"
#include "store/files/attributes.h"
#include "store/files/walk.h"

#define LINKED_SIZE_MIN MIB

typedef struct Flatten {
    FlattenMode mode;
    int dirs[LAYER_DEPTH_MAX + 1]; /* the new folders that lead to the entry, from the top */
    uint64_t bytes;
} Flatten;

static struct stat wanted_status(const Flatten *f, const Entry *entry) {
    struct stat status = entry->status;
    if (f->mode == FLATTEN_EXACT)
        return status;
    bool executable = S_ISDIR(status.st_mode) || (status.st_mode & 0111);
    status.st_mode = (status.st_mode & S_IFMT) | (executable ? 0755 : 0644);
    status.st_uid = status.st_gid = 0;
    return status;
}

static int set_attributes(const Flatten *f, const Entry *entry, Error *error) {
    struct stat status = wanted_status(f, entry);
    return attributes_copy(f->dirs[entry->depth], entry->name, &status,
                           f->mode == FLATTEN_EXACT ? entry->fd : -1, error);
}

/* An overlay shows a lower file's count of links, and gzip, cron and mail servers refuse a file
 * that has more than one. So small files outside /usr, which are the ones they meet, are copied. */
static bool should_link(const Flatten *f, const Entry *entry) {
    const struct stat *has = &entry->status, wants = wanted_status(f, entry);
    cleanup_strv Strv xattrs = {0};
    if ((uint64_t)has->st_size < LINKED_SIZE_MIN && !text_after(entry->path, "usr/"))
        return false;
    return f->mode == FLATTEN_EXACT ||
           (has->st_mode == wants.st_mode && has->st_uid == 0 && has->st_gid == 0 &&
            xattr_list_kept(entry->fd, &xattrs, NULL) == 0 && xattrs.count == 0);
}

/* Holes stay holes, or a sparse file could fill the disk. */
static int copy_contents(int from, int to, off_t size) {
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);
        for (off_t out = at; at < end;)
            if (copy_file_range(from, &at, to, &out, (size_t)(end - at), 0) <= 0)
                return -1;
        if (end < 0)
            return -1;
    }
    return errno == ENXIO ? ftruncate(to, size) : -1;
}

static int add_file(Flatten *f, const Entry *entry, Error *error) {
    int dir = f->dirs[entry->depth];
    /* A link is refused when a file has too many, or belongs to an id outside the namespace. */
    if (entry->first_path && linkat(f->dirs[0], entry->first_path, dir, entry->name, 0) == 0)
        return 0;
    f->bytes += (uint64_t)entry->status.st_size;
    if (should_link(f, entry) && linkat(entry->dir, entry->name, dir, entry->name, 0) == 0)
        return 0;
    cleanup_close int fd = openat(dir, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || copy_contents(entry->fd, fd, entry->status.st_size) < 0)
        return fail_errno(error, "cannot copy it");
    return set_attributes(f, entry, error);
}

static int add_folder(Flatten *f, const Entry *entry, Error *error) {
    int dir = f->dirs[entry->depth], *made = &f->dirs[entry->depth + 1];
    if (mkdirat(dir, entry->name, 0700) == 0)
        *made = openat(dir, entry->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return *made < 0 ? fail_errno(error, "cannot make the folder") : 0;
}

static int enter(void *arg, const Entry *entry, Error *error) {
    Flatten *f = arg;
    int dir = f->dirs[entry->depth];
    mode_t mode = entry->status.st_mode;
    char target[PATH_MAX] = "";
    if (S_ISREG(mode))
        return add_file(f, entry, error);
    if (S_ISDIR(mode))
        return add_folder(f, entry, error);
    if (S_ISLNK(mode)) {
        if (readlinkat(entry->dir, entry->name, target, sizeof target - 1) < 0 ||
            symlinkat(target, dir, entry->name) < 0)
            return fail_errno(error, "cannot copy the link");
    } else if (!S_ISFIFO(mode) || f->mode == FLATTEN_READABLE) {
        return 0;
    } else if (mkfifoat(dir, entry->name, 0600) < 0) {
        return fail_errno(error, "cannot make the FIFO");
    }
    return set_attributes(f, entry, error);
}

/* A folder gets its attributes last: its contents would inherit some, and change its time. */
static int leave(void *arg, const Entry *entry, Error *error) {
    Flatten *f = arg;
    close_fd(&f->dirs[entry->depth + 1]);
    return set_attributes(f, entry, error);
}

int flatten(const int *layers, size_t count, FlattenMode mode, int to, uint64_t *bytes,
            Error *error) {
    Flatten f = {.mode = mode};
    memset(f.dirs, -1, sizeof f.dirs);
    f.dirs[0] = to;
    int result = walk_merged(layers, count, &(Visitor){enter, leave, &f}, error);
    for (size_t i = 1; i < COUNT(f.dirs); i++)
        close_fd(&f.dirs[i]);
    *bytes = f.bytes;
    return result;
}
