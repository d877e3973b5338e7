#include "confine/trees.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "confine/disk.h"
#include "confine/hide.h"
#include "confine/ids/idmap.h"
#include "confine/landlock.h"
#include "wire/places.h"

static int copy_at(int dir, const char *path, uint64_t more, Error *error) {
    const unsigned how = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH;
    /* A copy of a shared mount is its peer: unless it is made private, what we mount beneath it
     * appears on the host, and what the host mounts appears here, writable. */
    struct mount_attr restricted = {.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | more,
                                    .propagation = MS_PRIVATE};
    cleanup_close int tree = open_tree(dir, path, how);
    if (tree < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &restricted, sizeof restricted) < 0)
        return fail_errno(error, "cannot bind it");
    return take_fd(&tree);
}

int tree_copy(int at, uint64_t more, Error *error) {
    return copy_at(at, "", more, error);
}

/* Landlock's grants reach everything beneath them, other mounts included. */
static bool landlock_grants_writes(const Layout *layout, const LayoutMount *mount) {
    static const char *const scratch[] = {SANDBOX_SCRATCH_DIRS};
    bool granted = layout->writable_root;
    for (size_t i = 0; i < COUNT(scratch); i++)
        granted |= path_within(mount->target, scratch[i]) != NULL;
    for (const LayoutMount *other = layout->mounts; other <= mount; other++)
        granted |= (other->flags & MOUNT_WRITABLE) && path_within(mount->target, other->target);
    return granted;
}

static bool readable_by_all(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && (status.st_mode & S_IROTH);
}

static int open_users_tree(const Layout *layout, const LayoutMount *mount, const Identity *identity,
                           const Hidden *hidden, Tree *tree, Error *error) {
    bool overlaid = mount->flags & MOUNT_OVERLAID,
         writable = !overlaid && (mount->flags & MOUNT_WRITABLE);
    /* The engine checked this path with its links resolved. If it holds a link now, part of it has
     * been replaced since. */
    cleanup_close int source = open_without_links(mount->source, O_PATH);
    if (source < 0)
        return fail(error, -source, "%s", strerror(-source));

    bool sockets_blocked = landlock_abi() >= LANDLOCK_ABI_BLOCKS_SOCKETS;
    /* Through an overlay no socket or FIFO leads to the host, and nothing of git's changes there.
     */
    if (!overlaid && (!sockets_blocked || landlock_grants_writes(layout, mount)))
        TRY(inspect_mount(layout, mount, source, sockets_blocked, &tree->protected, error));
    TRY(hidden_locate(hidden, mount, source, &tree->protected, error));

    tree->fd = tree_copy(source, writable ? 0 : MOUNT_ATTR_RDONLY, error);
    TRY(tree->fd);
    int mapped = identity->by_root ? idmap_tree(tree->fd, identity, error) : 0;
    /* Without an id map the code has only the rights of "other" on these files, which is enough to
     * read public ones. */
    return mapped == -EOPNOTSUPP && !writable && !overlaid && readable_by_all(source) ? 0 : mapped;
}

static int open_changes(const Layout *layout, const LayoutMount *mount, const Identity *identity,
                        Tree *tree, Error *error) {
    if (!layout->changes)
        return fail(error, EINVAL, "its changes have nowhere to go");
    cleanup_free char *path = path_join(
        layout->changes, mount->flags & MOUNT_PROJECT ? CHANGES_OF_PROJECT : CHANGES_OF_REPOSITORY);
    if (!layout->reviews_changes)
        return tree->changes = disk_open(path, identity, error);
    TRY(tree->changes = copy_at(AT_FDCWD, path, MOUNT_ATTR_RDONLY, error));
    return identity->by_root ? idmap_tree(tree->changes, identity, error) : 0;
}

static int clone_node(const char *path, Error *error) {
    /* This keeps the node's mode and owner as they are. The device can still be written. */
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
    cleanup_close int tree = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &read_only, sizeof read_only) < 0)
        return fail_errno(error, "cannot bind it");
    return take_fd(&tree);
}

/* A node that nothing outside can see. /dev is covered for a moment, in a namespace of our own. */
static int make_own_node(dev_t device, Error *error) {
    static const char path[] = "/dev/node";
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("node", "/dev", "tmpfs", MS_NOSUID | MS_NOEXEC, "size=4k") < 0 ||
        mknod(path, S_IFCHR, device) < 0 || chmod(path, 0666) < 0)
        return fail_errno(error, "cannot make a device node");
    cleanup_close int tree = clone_node(path, error);
    TRY(tree);
    return umount2("/dev", MNT_DETACH) < 0 ? fail_errno(error, "cannot uncover /dev")
                                           : take_fd(&tree);
}

/* Root's sandbox runs as a user who may not open a node that is for one group. */
static int open_device(const char *path, const Identity *identity, Error *error) {
    const mode_t open_to_all = S_IROTH | S_IWOTH;
    struct stat node;
    if (stat(path, &node) < 0)
        return fail_errno(error, "cannot look at it");
    if (!S_ISCHR(node.st_mode))
        return fail(error, ENODEV, "it is no character device");
    return identity->by_root && (node.st_mode & open_to_all) != open_to_all
               ? make_own_node(node.st_rdev, error)
               : clone_node(path, error);
}

static int open_system_tree(const LayoutMount *mount, const Identity *identity, Tree *tree,
                            Error *error) {
    if (mount->flags & MOUNT_DEVICE)
        return tree->fd = open_device(mount->source, identity, error);
    Error why;
    tree->fd = copy_at(AT_FDCWD, mount->source, MOUNT_ATTR_RDONLY, &why);
    return tree->fd >= 0 || tree->fd == -ENOENT ? 0 : fail(error, why.code, "%s", why.message);
}

static int open_snapshot(const Layout *layout, const Identity *identity, Trees *out, Error *error) {
    Layers *layers = &out->snapshot;
    STRV_FOREACH (path, &layout->snapshot) {
        int layer = copy_at(AT_FDCWD, path, MOUNT_ATTR_RDONLY, error);
        TRY(layer);
        *APPEND(layers->fds, layers->count) = layer;
    }
    return identity->by_root && layers->count
               ? idmap_trees(layers->fds, layers->count, identity, error)
               : 0;
}

int trees_open(const Layout *layout, const Identity *identity, Trees *out, Error *error) {
    cleanup(hidden_clear) Hidden hidden = {0};
    if (open_snapshot(layout, identity, out, error) < 0)
        return fail_prefix(error, "cannot mount the snapshot");
    TRY(hidden_find(layout, &hidden, error));
    out->items = xcalloc(layout->mount_count, sizeof *out->items);
    while (out->count < layout->mount_count) {
        const LayoutMount *mount = &layout->mounts[out->count];
        Tree *tree = &out->items[out->count++];
        tree->fd = tree->changes = -1;
        if ((mount->flags & MOUNT_SYSTEM
                 ? open_system_tree(mount, identity, tree, error)
                 : open_users_tree(layout, mount, identity, &hidden, tree, error)) < 0 ||
            ((mount->flags & MOUNT_OVERLAID) &&
             open_changes(layout, mount, identity, tree, error) < 0))
            return fail_prefix(error, "cannot mount %s", mount->source);
    }
    return 0;
}

void trees_close(Trees *trees) {
    for (size_t i = 0; i < trees->count; i++) {
        close_fd(&trees->items[i].fd);
        close_fd(&trees->items[i].changes);
        protected_clear(&trees->items[i].protected);
    }
    free(trees->items);
    layers_close(&trees->layers);
    layers_close(&trees->snapshot);
    *trees = (Trees){0};
}
