#include "store/tree.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/path.h"
#include "base/random.h"

#define RESOLVE_TRIES 32
#define REMOVED_DEPTH_MAX 32
#define MEASURED_DEPTH_MAX 256

int open_in_root(int root, const char *path, int flags) {
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    /* A rename or mount anywhere on the machine can make openat2() fail with EAGAIN on a path with
     * "..", so it is retried. */
    int fd, tries = RESOLVE_TRIES;
    do
        fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    while (fd < 0 && errno == EAGAIN && --tries > 0);
    return fd < 0 ? -errno : fd;
}

DIR *open_dir_beneath(int dir, const char *path) {
    cleanup_close int fd = open_beneath(dir, path, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0) {
        errno = -fd;
        return NULL;
    }
    DIR *entries = fdopendir(fd);
    if (entries)
        take_fd(&fd);
    return entries;
}

const char *next_entry(DIR *entries) {
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            return entry->d_name;
    return NULL;
}

static uint64_t measure(int dir, const char *name, json_t *counted, unsigned depth) {
    struct stat status;
    char inode[24];
    if (depth > MEASURED_DEPTH_MAX || fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    if (counted && !S_ISDIR(status.st_mode) && status.st_nlink > 1) {
        snprintf(inode, sizeof inode, "%llx", (unsigned long long)status.st_ino);
        if (json_object_get(counted, inode))
            return 0;
        json_object_set_new(counted, inode, json_true());
    }
    uint64_t bytes = (uint64_t)status.st_blocks * S_BLKSIZE;
    cleanup_dir DIR *entries = S_ISDIR(status.st_mode) ? open_dir_beneath(dir, name) : NULL;
    for (const char *child; entries && (child = next_entry(entries));)
        bytes += measure(dirfd(entries), child, counted, depth + 1);
    return bytes;
}

uint64_t tree_disk_usage(int dir, const char *name, json_t *counted) {
    return measure(dir, name, counted, 0);
}

static int empty_folder(int top, int dir, const char *path, unsigned depth);

/* A folder that is too deep is moved to the top for a later pass, so that the descriptors and the
 * stack that this takes are bounded. */
static int remove_entry(int top, int dir, const char *name, unsigned depth) {
    char moved[33];
    if (unlinkat(dir, name, 0) == 0)
        return 0;
    if (errno != EISDIR)
        return -errno;
    if (depth == REMOVED_DEPTH_MAX) {
        random_hex(moved, sizeof moved);
        return renameat(dir, name, top, moved) < 0 ? -errno : 0;
    }
    int result = empty_folder(top, dir, name, depth + 1);
    return result >= 0 && unlinkat(dir, name, AT_REMOVEDIR) < 0 ? -errno : result;
}

/* Returns whether it found anything. */
static int empty_folder(int top, int dir, const char *path, unsigned depth) {
    cleanup_dir DIR *entries = open_dir_beneath(dir, path);
    bool found = false;
    if (!entries)
        return -errno;
    for (const char *name; (name = next_entry(entries)); found = true)
        TRY(remove_entry(top, dirfd(entries), name, depth));
    return found;
}

int tree_remove(int dir, const char *path) {
    cleanup_close int top = openat(dir, path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int result = top < 0 ? -errno : 1;
    while (result > 0)
        result = empty_folder(top, top, ".", 0);
    return result == 0 && unlinkat(dir, path, AT_REMOVEDIR) < 0 ? -errno : result;
}
