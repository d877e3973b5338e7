#include "store/tree.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/path.h"

#define RESOLVE_TRIES 32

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
