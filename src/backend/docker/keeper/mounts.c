/* An engine mounts by path, as root, and follows links. Code in another sandbox that can write the
 * same folder could swap in a link after our checks, and have any of the host mounted here. So the
 * mounts are compared with what was checked once the container runs, and before it is spoken to.
 * Until then only hutch-init runs, whose path cannot be foreseen and so cannot be mounted over. */
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "backend/docker/keeper/keeper.h"
#include "base/alloc.h"
#include "base/path.h"
#include "confine/inspect.h"

static int check_access(const Keeper *keeper, int source, bool writable, Error *error) {
    struct stat status;
    if (fstat(source, &status) < 0)
        return fail_errno(error, "cannot look at it");
    if (geteuid() != 0 || status.st_uid == keeper->uid ||
        (status.st_mode & (writable ? S_IWOTH : S_IROTH)))
        return 0;
    return fail(error, EACCES,
                "the code could not %s it: it never runs as root, and a container engine cannot "
                "map owners. Give it to an ordinary user, or use the native or gvisor backend",
                writable ? "write to" : "read");
}

/* The argument is a line of CSV. */
static void add_field(Buf *argument, const char *key, const char *value) {
    buf_printf(argument, ",\"%s=", key);
    for (; *value; value++)
        buf_add(argument, *value == '"' ? "\"\"" : value, *value == '"' ? 2 : 1);
    buf_add_text(argument, "\"");
}

void mounts_add(Keeper *keeper, const char *source, const char *target, bool writable) {
    Buf argument = {0};
    buf_add_text(&argument, BIND_MOUNT);
    add_field(&argument, "source", source);
    add_field(&argument, "target", target);
    buf_add_text(&argument, writable ? "" : ",readonly");
    strv_take(&keeper->mounts, buf_take(&argument));
}

static bool is_open_to(const struct stat *node, uid_t uid) {
    const mode_t to_all = S_IROTH | S_IWOTH;
    return (node->st_mode & to_all) == to_all || node->st_uid == uid;
}

/* Such an engine can make no node, so it is the host's that is mounted: read-only, which keeps its
 * mode as it is and still lets the device be written. Given --device, runc would look for the node
 * at the path which it is to have inside. */
static int add_rootless_device(Keeper *keeper, const LayoutMount *mount, const struct stat *node,
                               Error *error) {
    if (!S_ISCHR(node->st_mode))
        return fail(error, ESTALE, "it changed while it was being checked");
    if (!is_open_to(node, geteuid()))
        return fail(error, EACCES,
                    "the code could not open it, since a rootless engine does not pass on your "
                    "groups. Make it yours, or use the native backend");
    *APPEND(keeper->checked, keeper->checked_count) =
        (CheckedMount){xstrdup(mount->target), node->st_dev, node->st_ino};
    mounts_add(keeper, mount->source, mount->target, false);
    return 0;
}

/* The engine's node has the mode and owners of the host's. */
int mounts_add_device(Keeper *keeper, const LayoutMount *mount, Error *error) {
    const mode_t to_group = S_IRGRP | S_IWGRP;
    struct stat node;
    if (stat(mount->source, &node) < 0)
        return fail_errno(error, "cannot look at it");
    if (keeper->as_engines_root || (keeper_has_podman(keeper) && geteuid() != 0))
        return add_rootless_device(keeper, mount, &node, error);
    if (strchr(mount->source, ':') || strchr(mount->target, ':'))
        return fail(error, EINVAL, "an engine takes no device with a colon in its path");
    strv_addf(&keeper->mounts, "--device=%s:%s:rw", mount->source, mount->target);
    if (is_open_to(&node, keeper->uid))
        return 0;
    if ((node.st_mode & to_group) != to_group || node.st_gid == 0)
        return fail(error, EACCES,
                    "the code could not open it, since it never runs as root. Give it to a group, "
                    "or use the native backend");
    strv_addf(&keeper->mounts, "--group-add=%u", node.st_gid);
    return 0;
}

/* `path` is beneath the mount, whose source is open as `top`; or "" for the mount itself. */
static int add_checked(Keeper *keeper, const LayoutMount *mount, int top, const char *path,
                       bool writable, Error *error) {
    struct stat status;
    cleanup_close int beneath = path[0] ? open_beneath(top, path, O_PATH, 0) : -1;
    if (fstat(path[0] ? beneath : top, &status) < 0)
        return fail(error, ESTALE, "%s changed while it was being checked", path);
    cleanup_free char *source = path_join(mount->source, path);
    char *target = path_join(mount->target, path);
    *APPEND(keeper->checked, keeper->checked_count) =
        (CheckedMount){target, status.st_dev, status.st_ino};
    mounts_add(keeper, source, target, writable);
    return 0;
}

static bool is_within_any(const char *path, const Strv *dirs) {
    STRV_FOREACH (dir, dirs)
        if (path_within(path, dir))
            return true;
    return false;
}

/* Covers `path` with an empty file or folder from the stage. */
static int add_blank(Keeper *keeper, const LayoutMount *mount, int top, const char *path,
                     Error *error) {
    struct stat status;
    if (fstatat(top, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail(error, ESTALE, "%s changed while it was being checked", path);
    bool folder = S_ISDIR(status.st_mode);
    cleanup_free char *blank = path_join(keeper->stage, folder ? "blank-folder" : "blank-file");
    int made = folder ? mkdir(blank, 0555) : mknod(blank, S_IFREG | 0444, 0);
    if ((made < 0 && errno != EEXIST) || stat(blank, &status) < 0)
        return fail_errno(error, "cannot make %s", blank);
    char *target = path_join(mount->target, path);
    *APPEND(keeper->checked, keeper->checked_count) =
        (CheckedMount){target, status.st_dev, status.st_ino};
    mounts_add(keeper, blank, target, false);
    return 0;
}

int mounts_add_users(Keeper *keeper, const LayoutMount *mount, const Hidden *hidden, Error *error) {
    bool writable = mount->flags & MOUNT_WRITABLE;
    cleanup(protected_clear) Protected protected = {0};
    cleanup_close int top = open_without_links(mount->source, O_PATH);
    if (top < 0)
        return fail(error, -top, "%s", strerror(-top));
    TRY(check_access(keeper, top, writable, error));
    /* Whether Landlock will work in the container is not known yet, so sockets are refused. */
    TRY(inspect_mount(&keeper->request.layout, mount, top, false, &protected, error));
    if (keeper->request.own_kernel && protected.pinned.count + protected.read_only.count > 0)
        return fail(error, EACCES,
                    "it holds a git repository, whose hooks cannot be kept safe under this "
                    "runtime. Mount it read-only, or use the gvisor backend");
    TRY(hidden_locate(hidden, mount, top, &protected, error));
    if (keeper->request.own_kernel && protected.hidden.count > 0)
        return fail(error, EACCES,
                    "files cannot be hidden under this runtime. Use the gvisor backend");
    TRY(add_checked(keeper, mount, top, "", writable, error));
    STRV_FOREACH (path, &protected.pinned)
        if (!is_within_any(path, &protected.read_only) && !is_within_any(path, &protected.hidden))
            TRY(add_checked(keeper, mount, top, path, true, error));
    STRV_FOREACH (path, &protected.read_only)
        if (!is_within_any(path, &protected.hidden))
            TRY(add_checked(keeper, mount, top, path, false, error));
    STRV_FOREACH (path, &protected.hidden)
        TRY(add_blank(keeper, mount, top, path, error));
    return 0;
}

static bool is_in_place(int root, const CheckedMount *mount) {
    struct statx found;
    cleanup_close int fd = open_beneath(root, mount->target + 1, O_PATH, 0);
    return fd >= 0 && statx(fd, "", AT_EMPTY_PATH, STATX_INO, &found) == 0 &&
           (found.stx_attributes & STATX_ATTR_MOUNT_ROOT) && found.stx_ino == mount->inode &&
           makedev(found.stx_dev_major, found.stx_dev_minor) == mount->device;
}

int mounts_verify(const Keeper *keeper, pid_t pid, Error *error) {
    if (keeper->checked_count == 0 || keeper->request.own_kernel)
        return 0;
    cleanup_free char *path = xasprintf("/proc/%d/root", pid);
    cleanup_close int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return fail_errno(error, "cannot check the container's mounts in %s", path);
    for (size_t i = 0; i < keeper->checked_count; i++)
        if (!is_in_place(root, &keeper->checked[i]))
            return fail(error, ESTALE, "what the engine mounted on %s is not what was checked",
                        keeper->checked[i].target);
    return 0;
}
