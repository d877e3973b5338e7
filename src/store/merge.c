/* Lays an image under a Layout without an overlay filesystem, which not every backend has. A folder
 * of the image in which the layout has nothing becomes one mount. One that the two share, such as
 * /etc, is taken entry by entry, and the layout's own entries win. The copy of the host's /etc is
 * divided in the same way when something has to go inside it. */
#include "store/merge.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "store/image.h"
#include "store/tree.h"
#include "wire/places.h"

#define COPIED_FILE_MAX (16 * KIB) /* copying a small file is cheaper than mounting it */
#define COPIED_TOTAL_MAX (512 * KIB)
#define MERGED_ENTRIES_MAX 1024

typedef struct Merge {
    const char *source; /* the host's folder that stands for `top` */
    const char *top;
    unsigned flags; /* of the mounts that are made */
    Layout *layout;
    Strv taken; /* paths at which the image is hidden */
    Strv dirs;  /* folders that the layout makes, which hide nothing */
    size_t entries, copied;
} Merge;

static bool has_path_within(const Strv *paths, const char *dir) {
    STRV_FOREACH (path, paths)
        if (path_within(path, dir))
            return true;
    return false;
}

static bool is_empty_dir(int dir, const char *name) {
    cleanup_dir DIR *entries = open_dir_beneath(dir, name);
    return entries && !next_entry(entries);
}

static int copy_file(Merge *merge, int dir, const char *path, mode_t mode, Error *error) {
    cleanup_buf Buf contents = {0};
    cleanup_close int fd = open_beneath(dir, path_basename(path), O_RDONLY | O_NONBLOCK, 0);
    int result = fd < 0 ? fd : read_all(fd, COPIED_FILE_MAX, &contents);
    if (result < 0)
        return fail(error, -result, "cannot read %s: %s", path, strerror(-result));
    merge->copied += buf_size(&contents);
    layout_add_file(merge->layout, path, S_IFREG | (mode & 0755), buf_data(&contents),
                    buf_size(&contents));
    return 0;
}

static int copy_link(Merge *merge, int dir, const char *path, Error *error) {
    char target[PATH_MAX];
    ssize_t size = readlinkat(dir, path_basename(path), target, sizeof target);
    if (size < 0)
        return fail_errno(error, "cannot read %s", path);
    layout_add_file(merge->layout, path, S_IFLNK | 0777, target, (size_t)size);
    return 0;
}

static int merge_dir(Merge *merge, int parent, const char *name, const char *path, Error *error);

static int merge_entry(Merge *merge, int dir, const char *path, Error *error) {
    struct stat status;
    if (strv_contains(&merge->taken, path))
        return 0;
    if (++merge->entries > MERGED_ENTRIES_MAX)
        return fail(
            error, E2BIG,
            "it has over %d entries in folders that the sandbox adds to, such as / and /etc",
            MERGED_ENTRIES_MAX);
    if (fstatat(dir, path_basename(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot read %s", path);

    if (has_path_within(&merge->taken, path) || has_path_within(&merge->dirs, path)) {
        if (!S_ISDIR(status.st_mode))
            return fail(error, ENOTDIR, "the sandbox needs a folder at %s, where it has a %s", path,
                        S_ISLNK(status.st_mode) ? "link" : "file");
        return merge_dir(merge, dir, path_basename(path), path, error);
    }
    if (S_ISLNK(status.st_mode))
        return copy_link(merge, dir, path, error);
    if (S_ISREG(status.st_mode) && (uint64_t)status.st_size <= COPIED_FILE_MAX &&
        merge->copied < COPIED_TOTAL_MAX)
        return copy_file(merge, dir, path, status.st_mode, error);
    if (S_ISDIR(status.st_mode) && is_empty_dir(dir, path_basename(path))) {
        layout_add_file(merge->layout, path, S_IFDIR | 0755, "", 0);
    } else if (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) {
        cleanup_free char *source = path_join(merge->source, path_within(path, merge->top));
        layout_add_mount(merge->layout, source, path, merge->flags);
    }
    return 0;
}

static int merge_dir(Merge *merge, int parent, const char *name, const char *path, Error *error) {
    cleanup_dir DIR *entries = open_dir_beneath(parent, name);
    if (!entries)
        return fail_errno(error, "cannot list %s", path);
    for (const char *entry; (entry = next_entry(entries));) {
        cleanup_free char *child = path_join(path, entry);
        TRY(merge_entry(merge, dirfd(entries), child, error));
    }
    return 0;
}

/* `dir` is the merge's source, opened. */
static int merge_under_layout(Merge *merge, int dir, Error *error) {
    const Layout *layout = merge->layout;
    for (size_t i = 0; i < layout->file_count; i++)
        strv_add(S_ISDIR(layout->files[i].mode) ? &merge->dirs : &merge->taken,
                 layout->files[i].path);
    for (size_t i = 0; i < layout->mount_count; i++)
        strv_add(&merge->taken, layout->mounts[i].target);

    int result = merge_dir(merge, dir, ".", merge->top, error);
    strv_clear(&merge->taken);
    strv_clear(&merge->dirs);
    return result;
}

static int divide(Layout *layout, const LayoutMount *mount, const char *path, Error *error) {
    cleanup_close int dir = open(mount->source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot list %s", mount->target);
    Merge merge = {mount->source, mount->target, mount->flags, layout};
    strv_add(&merge.taken, path);
    return merge_under_layout(&merge, dir, error);
}

int layout_make_room(Layout *layout, const char *path, Error *error) {
    for (size_t i = 0; i < layout->mount_count;) {
        const LayoutMount mount = layout->mounts[i];
        bool within = path_within(mount.target, path);
        if (!(mount.flags & MOUNT_DIVISIBLE) || !(within || path_within(path, mount.target))) {
            i++;
            continue;
        }
        memmove(&layout->mounts[i], &layout->mounts[i + 1],
                (--layout->mount_count - i) * sizeof mount);
        int result = within ? 0 : divide(layout, &mount, path, error);
        free(mount.source);
        free(mount.target);
        if (result < 0)
            return fail_prefix(error, "cannot put anything at %s", path);
    }
    return 0;
}

int image_add_to_layout(const Image *image, Layout *layout, Error *error) {
    static const char *const always_ours[] = {"/dev", "/proc", "/sys", SANDBOX_ASSETS,
                                              SANDBOX_SCRATCH_DIRS};
    Merge merge = {image->root, "/", MOUNT_SYSTEM, layout};
    for (size_t i = 0; i < COUNT(always_ours); i++)
        strv_add(&merge.taken, always_ours[i]);
    int result = merge_under_layout(&merge, image->root_fd, error);
    return result < 0 ? fail_prefix(error, "cannot use the image %s", image->name) : 0;
}
