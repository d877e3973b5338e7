/* One tmpfs is both the root and the scratch space. Its own mount ends up read-only, and the
 * scratch folders are writable mounts of its subfolders, so a single size caps them all. With
 * disk storage they are subfolders of the disk instead. For a writable root, the same steps build
 * the lowest layer of an overlay: see writable_root.h.
 *
 * Until the layout's links are made, all beneath the new root is ours and relative paths are safe.
 * After that, paths are resolved beneath a descriptor, without links: before the pivot, an absolute
 * one leads to the host's files. */
#include "confine/rootfs.h"

#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "confine/namespaces.h"
#include "confine/proc_view.h"
#include "confine/project.h"
#include "confine/snapshot.h"
#include "confine/writable_root.h"
#include "wire/places.h"

/* Empty files take no blocks but do take the kernel's memory, so inodes are capped too. */
#define BYTES_PER_INODE 2048
#define INODES_MIN 1024
/* Where all of the disk is while the root is built. */
#define DISK ".disk"
/* What stands in for hidden files. */
#define BLANK_FOLDER ".blank/folder"
#define BLANK_FILE ".blank/file"

static const char *const SCRATCH_DIRS[] = {SANDBOX_SCRATCH_DIRS};
static const char *const DEVICES[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                      "/dev/random", "/dev/urandom", "/dev/tty"};
static const char *const DEVICE_LINKS[][2] = {
    {"dev/fd", "/proc/self/fd"},       {"dev/stdin", "/proc/self/fd/0"},
    {"dev/stdout", "/proc/self/fd/1"}, {"dev/stderr", "/proc/self/fd/2"},
    {"dev/ptmx", "pts/ptmx"},
};
/* What any user may read and says too much about the host. The rest of that kind (kcore,
 * sysrq-trigger, timer_list, slabinfo) is for the real root alone, which the code never is. */
static const char *const MASKED[] = {"proc/cmdline",  "proc/config.gz", "proc/interrupts",
                                     "proc/kallsyms", "proc/keys",      "proc/modules"};
/* Where hutch-init is in sight: these name the folder that hutch is installed in. */
static const char *const MASKED_OF_INIT[] = {"proc/1/cmdline", "proc/1/task/1/cmdline"};

typedef struct Root {
    int fd;
    dev_t device;
    const Layout *layout;
    uint64_t scratch_mounts[COUNT(SCRATCH_DIRS)]; /* the ids of those on the disk */
} Root;

static int attach(int tree, int target) {
    return move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

static int restrict_mount(const char *path, uint64_t attributes, Error *error) {
    struct mount_attr change = {.attr_set = attributes};
    if (mount_setattr(AT_FDCWD, path, 0, &change, sizeof change) < 0)
        return fail_errno(error, "cannot restrict the mount /%s", path);
    return 0;
}

static int set_number(int filesystem, const char *key, uint64_t value) {
    char text[24];
    snprintf(text, sizeof text, "%llu", (unsigned long long)value);
    return fsconfig(filesystem, FSCONFIG_SET_STRING, key, text, 0);
}

static int create_root(Root *root, Error *error) {
    uint64_t size = root->layout->scratch_bytes, page = (uint64_t)getpagesize();
    for (size_t i = 0; i < root->layout->file_count; i++)
        if (S_ISREG(root->layout->files[i].mode))
            size += roundup(buf_size(&root->layout->files[i].contents), page);

    cleanup_close int tmpfs = fsopen("tmpfs", FSOPEN_CLOEXEC);
    cleanup_close int old_root = open("/", O_PATH | O_CLOEXEC);
    struct stat status;
    if (tmpfs < 0 || old_root < 0 || set_number(tmpfs, "size", size) < 0 ||
        set_number(tmpfs, "nr_inodes", INODES_MIN + size / BYTES_PER_INODE) < 0 ||
        fsconfig(tmpfs, FSCONFIG_SET_STRING, "mode", "0755", 0) < 0 ||
        fsconfig(tmpfs, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (root->fd = fsmount(tmpfs, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)) < 0 ||
        fstat(root->fd, &status) < 0)
        return fail_errno(error, "cannot create the sandbox's tmpfs");
    root->device = status.st_dev;
    /* Mounting over / leaves absolute paths leading to the host's files until the pivot. */
    if (attach(root->fd, old_root) < 0 || fchdir(root->fd) < 0)
        return fail_errno(error, "cannot attach the sandbox's tmpfs");
    return 0;
}

static int create_file(const LayoutFile *file) {
    const char *path = file->path + 1, *contents = buf_data(&file->contents);
    if (S_ISDIR(file->mode))
        return mkdir(path, file->mode & 0777) < 0 && errno != EEXIST ? -errno : 0;
    return write_new_file(AT_FDCWD, path, file->mode & 0777, contents, buf_size(&file->contents),
                          NULL);
}

static int add_files(const Root *root, Error *error) {
    for (size_t i = 0; i < root->layout->file_count; i++) {
        const LayoutFile *file = &root->layout->files[i];
        int result = S_ISLNK(file->mode) ? 0 : create_file(file);
        if (result == -ENOENT) {
            cleanup_free char *parent = path_dirname(file->path + 1);
            TRY(make_dirs(parent, 0755, error));
            result = create_file(file);
        }
        if (result < 0)
            return fail(error, -result, "cannot create %s: %s", file->path, strerror(-result));
    }
    return 0;
}

static int add_links(const Root *root, Error *error) {
    for (size_t i = 0; i < root->layout->file_count; i++) {
        const LayoutFile *file = &root->layout->files[i];
        if (!S_ISLNK(file->mode))
            continue;
        cleanup_free char *parent_path = path_dirname(file->path + 1);
        cleanup_close int parent = make_dirs_beneath(root->fd, parent_path, 0755);
        if (parent < 0)
            return fail(error, -parent, "cannot create %s: %s", file->path, strerror(-parent));
        if (symlinkat(buf_data(&file->contents), parent, path_basename(file->path)) < 0)
            return fail_errno(error, "cannot create %s", file->path);
    }
    return 0;
}

static int add_dev(Error *error) {
    TRY(make_dirs("dev/pts", 0755, error));
    for (size_t i = 0; i < COUNT(DEVICES); i++)
        if (mknod(DEVICES[i] + 1, S_IFREG, 0) < 0 ||
            mount(DEVICES[i], DEVICES[i] + 1, NULL, MS_BIND, NULL) < 0)
            return fail_errno(error, "cannot provide %s", DEVICES[i]);
    for (size_t i = 0; i < COUNT(DEVICE_LINKS); i++)
        if (symlink(DEVICE_LINKS[i][1], DEVICE_LINKS[i][0]) < 0)
            return fail_errno(error, "cannot provide /%s", DEVICE_LINKS[i][0]);
    if (mount("devpts", "dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
              "newinstance,ptmxmode=0666,mode=0600,max=64") < 0)
        return fail_errno(error, "cannot mount /dev/pts");
    return 0;
}

static int mask(const char *const *paths, size_t count, Error *error) {
    for (size_t i = 0; i < count; i++)
        if (mount("dev/null", paths[i], NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
            return fail_errno(error, "cannot mask /%s", paths[i]);
    return 0;
}

static int add_proc(const Root *root, Error *error) {
    /* That option hides hutch-init. It would also hide from root the services that it starts. */
    const char *options = root->layout->writable_root ? NULL : "hidepid=ptraceable";
    if (mkdir("proc", 0755) < 0 ||
        mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, options) < 0)
        return fail_errno(error, "cannot mount a /proc of the sandbox's own");
    /* For the DNS stub and the relay, which listen after capabilities have gone. */
    TRY(write_setting(AT_FDCWD, "proc/sys/net/ipv4/ip_unprivileged_port_start", error, "0"));
    if (root->layout->sets_quotas)
        TRY(namespaces_set_quotas(root->fd, error));
    TRY(mask(MASKED, COUNT(MASKED), error));
    if (root->layout->writable_root)
        TRY(mask(MASKED_OF_INIT, COUNT(MASKED_OF_INIT), error));
    TRY(proc_view_mount(root->layout, error));
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(AT_FDCWD, "proc", AT_RECURSIVE, &read_only, sizeof read_only) < 0)
        return fail_errno(error, "cannot restrict the mount /proc");
    return 0;
}

static int add_disk(const Root *root, const Trees *trees, Error *error) {
    if (root->layout->disk_bytes &&
        (mkdirat(root->fd, DISK, 0700) < 0 ||
         move_mount(trees->disk, "", root->fd, DISK, MOVE_MOUNT_F_EMPTY_PATH) < 0))
        return fail_errno(error, "cannot attach the sandbox's disk");
    return 0;
}

/* What has been mounted from it stays. */
static int remove_disk(const Root *root, Error *error) {
    if (root->layout->disk_bytes && (umount2(DISK, MNT_DETACH) < 0 || rmdir(DISK) < 0))
        return fail_errno(error, "cannot detach the top of the sandbox's disk");
    return 0;
}

/* 0 if it is unknown. */
static uint64_t mount_id(int dir, const char *path) {
    struct statx status;
    return statx(dir, path, AT_EMPTY_PATH, STATX_MNT_ID, &status) == 0 ? status.stx_mnt_id : 0;
}

static int add_scratch(Root *root, Error *error) {
    for (size_t i = 0; i < COUNT(SCRATCH_DIRS); i++) {
        const char *path = SCRATCH_DIRS[i] + 1;
        TRY(make_dirs(path, 0755, error));
        bool on_disk = root->layout->disk_bytes && !streq(SCRATCH_DIRS[i], SANDBOX_SHM);
        cleanup_free char *source = path_join(on_disk ? DISK : "", path);
        if (on_disk)
            TRY(make_dirs(source, 0755, error));
        if (mount(source, path, NULL, MS_BIND, NULL) < 0)
            return fail_errno(error, "cannot mount /%s", path);
        root->scratch_mounts[i] = on_disk ? mount_id(AT_FDCWD, path) : 0;
        if (!root->layout->scratch_exec)
            TRY(restrict_mount(path, MOUNT_ATTR_NOEXEC, error));
    }
    return 0;
}

static int add_snapshot(Root *root, int overlay, Error *error) {
    TRY(snapshot_cover_scratch(overlay, root->layout, error));
    for (size_t i = 0; i < COUNT(SCRATCH_DIRS); i++)
        root->scratch_mounts[i] = mount_id(AT_FDCWD, SCRATCH_DIRS[i] + 1);
    return 0;
}

/* A disk that is a plain folder shares its device with the host's files, so its mounts are known by
 * their ids. */
static bool is_ours(const Root *root, int folder) {
    struct stat status;
    if (fstat(folder, &status) == 0 && status.st_dev == root->device)
        return true;
    uint64_t id = mount_id(folder, "");
    for (size_t i = 0; i < COUNT(root->scratch_mounts); i++)
        if (id != 0 && id == root->scratch_mounts[i])
            return true;
    return false;
}

/* Makes what is missing of `path`, but only on the root itself: never in a folder of the host's. */
static int open_target(const Root *root, const char *path, bool folder) {
    int fd = open_beneath(root->fd, path, O_PATH, 0);
    if (fd != -ENOENT)
        return fd;
    cleanup_free char *parent_path = path_dirname(path);
    cleanup_close int parent = open_target(root, parent_path, true);
    TRY(parent);
    const char *name = path_basename(path);
    if (!is_ours(root, parent))
        return -ENOENT;
    if ((folder ? mkdirat(parent, name, 0755) : mknodat(parent, name, S_IFREG | 0644, 0)) < 0)
        return -errno;
    return open_beneath(parent, name, O_PATH, 0);
}

static int mount_on_themselves(int tree, const Strv *paths, uint64_t attributes, Error *error) {
    STRV_FOREACH (path, paths) {
        cleanup_close int at = open_beneath(tree, path, O_PATH, 0);
        if (at < 0)
            return fail(error, -at, "cannot protect %s: %s", path, strerror(-at));
        cleanup_close int copy = tree_copy(at, attributes, error);
        if (copy < 0)
            return fail_prefix(error, "cannot protect %s", path);
        if (attach(copy, at) < 0)
            return fail_errno(error, "cannot protect %s", path);
    }
    return 0;
}

/* The blanks are on our tmpfs, which is the current folder. */
static int cover(int tree, const char *path, Error *error) {
    struct stat status;
    cleanup_close int at = open_beneath(tree, path, O_PATH, 0);
    if (at < 0 || fstat(at, &status) < 0)
        return fail(error, ESTALE, "%s changed while it was being hidden", path);
    cleanup_close int blank =
        open_beneath(AT_FDCWD, S_ISDIR(status.st_mode) ? BLANK_FOLDER : BLANK_FILE, O_PATH, 0);
    cleanup_close int copy = tree_copy(blank, MOUNT_ATTR_RDONLY, error);
    if (copy < 0)
        return fail_prefix(error, "cannot hide %s", path);
    return attach(copy, at) < 0 ? fail_errno(error, "cannot hide %s", path) : 0;
}

static int cover_all(int tree, const Strv *paths, Error *error) {
    if (paths->count == 0)
        return 0;
    TRY(make_dirs(BLANK_FOLDER, 0755, error));
    if (mknod(BLANK_FILE, S_IFREG | 0444, 0) < 0 && errno != EEXIST)
        return fail_errno(error, "cannot create /" BLANK_FILE);
    STRV_FOREACH (path, paths)
        TRY(cover(tree, path, error));
    return 0;
}

static int add_tree(const Root *root, const char *path, const Tree *tree, Error *error) {
    struct stat status;
    if (fstat(tree->fd, &status) < 0)
        return fail_errno(error, "cannot look at the source");
    cleanup_close int target = open_target(root, path + 1, S_ISDIR(status.st_mode));
    if (target == -ENOENT)
        return fail(error, ENOENT, "it is inside another mount and does not exist there");
    if (target < 0)
        return fail(error, -target, "%s",
                    target == -ELOOP ? "its path has a symbolic link in it" : strerror(-target));
    if (attach(tree->fd, target) < 0)
        return fail_errno(error, "cannot attach it");
    TRY(mount_on_themselves(tree->fd, &tree->protected.pinned, 0, error));
    TRY(mount_on_themselves(tree->fd, &tree->protected.read_only, MOUNT_ATTR_RDONLY, error));
    return cover_all(tree->fd, &tree->protected.hidden, error);
}

static int add_project(const Root *root, const char *path, const Tree *tree, Error *error) {
    cleanup_close int overlay = project_mount(tree, root->layout->reviews_changes, error);
    TRY(overlay);
    return add_tree(root, path, &(Tree){overlay, .protected = tree->protected}, error);
}

static int add_trees(const Root *root, const Trees *trees, Error *error) {
    for (size_t i = 0; i < trees->count; i++) {
        const char *target = root->layout->mounts[i].target;
        const Tree *tree = &trees->items[i];
        if (tree->fd >= 0 &&
            (tree->changes < 0 ? add_tree : add_project)(root, target, tree, error) < 0)
            return fail_prefix(error, "cannot mount on %s", target);
    }
    return 0;
}

static int pivot(Error *error) {
    /* This stacks the old root on the new one, from where it is taken off. */
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return fail_errno(error, "cannot leave the host's root");
    return 0;
}

static int build(Root *root, const Trees *trees, Error *error) {
    TRY(create_root(root, error));
    TRY(add_disk(root, trees, error));
    TRY(add_scratch(root, error));
    cleanup_close int snapshot = -1;
    /* In memory, its changes go to the plain /tmp, which it is about to cover. */
    if (trees->snapshot.count > 0)
        TRY(snapshot =
                snapshot_overlay(&trees->snapshot, root->layout->disk_bytes ? DISK : "tmp", error));
    TRY(remove_disk(root, error));
    TRY(add_files(root, error));
    TRY(add_dev(error));
    TRY(add_proc(root, error));
    TRY(add_links(root, error));
    if (snapshot >= 0)
        TRY(add_snapshot(root, snapshot, error));
    TRY(add_trees(root, trees, error));
    TRY(restrict_mount(".", MOUNT_ATTR_RDONLY, error));
    return pivot(error);
}

/* What cannot be made here is made in the overlay, or reported, when it is to be mounted on. */
static void add_mount_points(const Root *own, const Trees *trees) {
    struct stat status;
    for (size_t i = 0; i < trees->count; i++) {
        if (trees->items[i].fd < 0 || fstat(trees->items[i].fd, &status) < 0)
            continue;
        const char *path =
            path_within(own->layout->mounts[i].target, own->layout->nested ? NESTED_ROOT : "/");
        int point = path ? open_target(own, path, S_ISDIR(status.st_mode)) : -1;
        close_fd(&point);
    }
}

static int build_own_layer(const Root *tmpfs, const Trees *trees, int storage, Error *error) {
    cleanup_close int fd = make_dirs_beneath(tmpfs->fd, WRITABLE_ROOT_OWN, 0755);
    if (fd < 0 || fchdir(fd) < 0)
        return fail_errno(error, "cannot create the sandbox's own layer");
    const Root own = {fd, tmpfs->device, tmpfs->layout};
    TRY(add_files(&own, error));
    TRY(add_dev(error));
    TRY(add_proc(&own, error));
    TRY(writable_root_add_scratch(storage, error));
    TRY(add_links(&own, error));
    TRY(writable_root_raise_etc(error));
    add_mount_points(&own, trees);
    return fchdir(tmpfs->fd) < 0 ? fail_errno(error, "cannot return to the sandbox's tmpfs") : 0;
}

/* The mounts beneath it come along as they are: the devices, /dev/shm and the masks in /proc. */
static int add_own_folder(const Root *overlay, const OwnFolder *folder, Error *error) {
    cleanup_free char *source = xasprintf(WRITABLE_ROOT_OWN "%s", folder->path);
    cleanup_close int copy =
        open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    struct mount_attr change = {.attr_set = folder->writable ? 0 : MOUNT_ATTR_RDONLY};
    if (copy < 0 && errno == ENOENT)
        return 0;
    if (copy < 0 || mount_setattr(copy, "", AT_EMPTY_PATH, &change, sizeof change) < 0)
        return fail_errno(error, "cannot bind it");
    return add_tree(overlay, folder->path, &(Tree){copy}, error);
}

static int mount_on_overlay(const Root *tmpfs, const Trees *trees, Error *error) {
    const Layout *layout = tmpfs->layout;
    struct stat status;
    cleanup_close int fd = open(WRITABLE_ROOT_MOUNT, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(error, "cannot open the writable root");
    const Root overlay = {fd, status.st_dev, layout};
    for (const OwnFolder *folder = OWN_FOLDERS; folder->path; folder++)
        if (add_own_folder(&overlay, folder, error) < 0)
            return fail_prefix(error, "cannot mount on %s", folder->path);
    return add_trees(layout->nested ? &(Root){tmpfs->fd, overlay.device, layout} : &overlay, trees,
                     error);
}

static int build_writable(Root *tmpfs, const Trees *trees, Error *error) {
    TRY(create_root(tmpfs, error));
    TRY(add_disk(tmpfs, trees, error));
    int storage = tmpfs->layout->disk_bytes ? trees->disk : tmpfs->fd;
    TRY(build_own_layer(tmpfs, trees, storage, error));
    TRY(writable_root_mount(tmpfs->layout, &trees->layers, storage, error));
    TRY(mount_on_overlay(tmpfs, trees, error));
    /* Each pivot takes off one mount: first the host's root, then the tmpfs. */
    TRY(pivot(error));
    if (chdir(WRITABLE_ROOT_MOUNT) < 0)
        return fail_errno(error, "cannot enter the writable root");
    return pivot(error);
}

/* What the layout has put at NESTED_ROOT becomes the lowest layer of the overlay that goes there.
 */
static int move_to_own_layer(const Root *tmpfs, const Trees *trees, int storage, Error *error) {
    cleanup_close int fd = open_beneath(tmpfs->fd, WRITABLE_ROOT_MOUNT, O_PATH | O_DIRECTORY, 0);
    if (fd < 0 || rename(WRITABLE_ROOT_MOUNT, WRITABLE_ROOT_OWN) < 0 || fchdir(fd) < 0)
        return fail_errno(error, "cannot create the sandbox's own layer");
    TRY(writable_root_add_scratch(storage, error));
    TRY(writable_root_raise_etc(error));
    add_mount_points(&(Root){fd, tmpfs->device, tmpfs->layout}, trees);
    return fchdir(tmpfs->fd) < 0 ? fail_errno(error, "cannot return to the sandbox's tmpfs") : 0;
}

static int build_nested(Root *tmpfs, const Trees *trees, Error *error) {
    TRY(create_root(tmpfs, error));
    TRY(add_disk(tmpfs, trees, error));
    TRY(add_files(tmpfs, error));
    TRY(add_dev(error));
    TRY(add_proc(tmpfs, error));
    TRY(add_links(tmpfs, error));
    int storage = tmpfs->layout->disk_bytes ? trees->disk : tmpfs->fd;
    TRY(move_to_own_layer(tmpfs, trees, storage, error));
    TRY(writable_root_mount(tmpfs->layout, &trees->layers, storage, error));
    TRY(remove_disk(tmpfs, error));
    TRY(mount_on_overlay(tmpfs, trees, error));
    /* The runtime binds it by its path, and would follow a link of the image's out of the copy. */
    cleanup_close int tmp =
        open_beneath(tmpfs->fd, &(NESTED_ROOT "/tmp")[1], O_PATH | O_DIRECTORY, 0);
    if (tmp < 0)
        return fail(error, ENOTDIR, "the image's /tmp must be a folder, and not a symbolic link");
    TRY(restrict_mount(".", MOUNT_ATTR_RDONLY, error));
    return pivot(error);
}

int rootfs_enter(const Layout *layout, const Trees *trees, Error *error) {
    Root root = {.fd = -1, .layout = layout};
    umask(022);
    int result = (layout->nested          ? build_nested
                  : layout->writable_root ? build_writable
                                          : build)(&root, trees, error);
    close_fd(&root.fd);
    return result;
}
