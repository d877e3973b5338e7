#include "confine/ids/idmap.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static int open_mapping_of(pid_t holder, const struct stat *owner, const Identity *identity,
                           Error *error) {
    TRY(identity_map(identity, holder, owner->st_uid, owner->st_gid, error));
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/ns/user", holder);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fail_errno(error, "cannot open %s", path) : fd;
}

/* The kernel takes a mapping only as a user namespace, and that needs a process to be born in. */
static int open_mapping(const struct stat *owner, const Identity *identity, Error *error) {
    int hold[2];
    if (pipe2(hold, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    pid_t holder = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);
    if (holder == 0) {
        close(hold[1]);
        _exit(read(hold[0], &(char){0}, 1) != 0);
    }
    int mapping = holder < 0 ? fail_errno(error, "cannot create a user namespace")
                             : open_mapping_of(holder, owner, identity, error);
    close(hold[0]);
    close(hold[1]);
    if (holder > 0)
        waitpid(holder, NULL, 0);
    return mapping;
}

int idmap_trees(const int *trees, size_t count, const Identity *identity, Error *error) {
    struct stat owner;
    if (fstat(trees[0], &owner) < 0)
        return fail_errno(error, "cannot read its owner");
    cleanup_close int mapping = open_mapping(&owner, identity, error);
    TRY(mapping);
    struct mount_attr change = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)mapping};
    while (count > 0 && mount_setattr(trees[count - 1], "", AT_EMPTY_PATH | AT_RECURSIVE, &change,
                                      sizeof change) == 0)
        count--;
    if (count == 0)
        return 0;
    if (errno == EINVAL || errno == EPERM)
        return fail(error, EOPNOTSUPP,
                    "its filesystem cannot be id-mapped, which a sandbox started by root needs. "
                    "Run hutch as an ordinary user, or use a folder on ext4, XFS or Btrfs");
    return fail_errno(error, "cannot id-map it");
}

int idmap_tree(int tree, const Identity *identity, Error *error) {
    return idmap_trees(&tree, 1, identity, error);
}
