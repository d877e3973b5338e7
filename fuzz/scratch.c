/* A folder for the targets whose parsers work on files. */
#include "base/io.h"
#include "base/path.h"
#include "fuzz.h"
#include <sched.h>
#include <sys/stat.h>

static char top[] = "/tmp/hutch-fuzz-XXXXXX";

static void remove_top(void) {
    remove_tree(AT_FDCWD, top);
}

int scratch_folder(const char **path) {
    static char *folder;
    if (!folder) {
        CHECK(mkdtemp(top));
        atexit(remove_top);
        folder = path_join(top, "scratch");
    }
    int removed = remove_tree(AT_FDCWD, folder);
    CHECK(removed == 0 || removed == -ENOENT);
    CHECK(make_dirs(folder, 0700, NULL) == 0);
    if (path)
        *path = folder;
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CHECK(fd >= 0);
    return fd;
}

int new_folder(int dir, const char *name) {
    CHECK(mkdirat(dir, name, 0755) == 0);
    int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CHECK(fd >= 0);
    return fd;
}

void become_namespace_root(void) {
    unsigned uid = geteuid(), gid = getegid();
    CHECK(unshare(CLONE_NEWUSER) == 0);
    CHECK(write_setting(AT_FDCWD, "/proc/self/setgroups", NULL, "deny") == 0);
    CHECK(write_setting(AT_FDCWD, "/proc/self/uid_map", NULL, "0 %u 1", uid) == 0);
    CHECK(write_setting(AT_FDCWD, "/proc/self/gid_map", NULL, "0 %u 1", gid) == 0);
}
