/* A tree is named by the hash of its files, and lies beside the copy of /etc, with which it is held
 * and removed. */
#include "run/plan/prepared.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/io.h"
#include "base/path.h"
#include "language/needs.h"

/* Those of /sys differ with a policy's limits, which a request may choose. */
#define TREES_MAX 64

static const char *const TOPS[] = {"/sys", "/var", RUNTIME_LIB};

/* Not with a mount in the way, nor with a program, which the cache's filesystem may not allow. */
static bool gather(const Layout *layout, const char *top, Layout *tree) {
    for (const LayoutMount *at = layout->mounts; at < layout->mounts + layout->mount_count; at++)
        if (path_within(at->target, top) || path_within(top, at->target))
            return false;
    for (const LayoutFile *at = layout->files; at < layout->files + layout->file_count; at++) {
        const char *rest = path_within(at->path, top);
        if (path_within(top, at->path) || (rest && S_ISREG(at->mode) && (at->mode & 0111)))
            return false;
        if (rest)
            layout_add_file(tree, rest, at->mode, buf_data(&at->contents), buf_size(&at->contents));
    }
    return tree->file_count > 0;
}

/* Readable by all, whatever the umask. Returns a descriptor. */
static int make_folder(int top, const char *path) {
    if (streq(path, "."))
        return fchmod(top, 0755) < 0 ? -errno : open_beneath(top, ".", O_RDONLY | O_DIRECTORY, 0);
    cleanup_free char *above = path_dirname(path);
    cleanup_close int parent = make_folder(top, above);
    TRY(parent);
    mkdirat(parent, path_basename(path), 0755);
    cleanup_close int folder = open_beneath(parent, path_basename(path), O_RDONLY | O_DIRECTORY, 0);
    return folder < 0 ? folder : make_folder(folder, ".");
}

static int write_file(int top, const LayoutFile *file) {
    cleanup_free char *above = S_ISDIR(file->mode) ? xstrdup(file->path) : path_dirname(file->path);
    const char *name = path_basename(file->path), *contents = buf_data(&file->contents);
    cleanup_close int parent = make_folder(top, above);
    if (parent < 0 || S_ISDIR(file->mode))
        return MIN(parent, 0);
    if (S_ISLNK(file->mode))
        return symlinkat(contents, parent, name);
    TRY(write_new_file(parent, name, 0600, contents, buf_size(&file->contents), NULL));
    return fchmodat(parent, name, file->mode & 0777, 0);
}

static bool has_room(const char *trees) {
    cleanup_dir DIR *entries = opendir(trees);
    size_t count = 0;
    while (entries && readdir(entries))
        count++;
    return count < TREES_MAX;
}

static bool write_tree(const Layout *tree, const char *trees, const char *path) {
    cleanup_free char *draft = path_join(trees, "draft-XXXXXX");
    mkdir(trees, 0700);
    if (!has_room(trees) || !mkdtemp(draft))
        return false;
    cleanup_close int top = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    size_t written = 0;
    while (written < tree->file_count && write_file(top, &tree->files[written]) == 0)
        written++;
    if (written == tree->file_count && rename(draft, path) == 0)
        return true;
    remove_tree(AT_FDCWD, draft);
    return false;
}

static void remove_files(Layout *layout, const char *top) {
    size_t kept = 0;
    for (LayoutFile *at = layout->files; at < layout->files + layout->file_count; at++) {
        if (!path_within(at->path, top)) {
            layout->files[kept++] = *at;
            continue;
        }
        free(at->path);
        buf_clear(&at->contents);
    }
    layout->file_count = kept;
}

static void mount_tree(Layout *layout, const char *top, const char *trees) {
    cleanup(layout_clear) Layout tree = {0};
    cleanup_buf Buf bytes = {0};
    char name[SHA256_HEX_SIZE];
    if (!gather(layout, top, &tree))
        return;
    put_layout(&bytes, &tree);
    cleanup_free char *path =
        path_join(trees, sha256_hex(buf_data(&bytes), buf_size(&bytes), name));
    if (access(path, F_OK) < 0 && !write_tree(&tree, trees, path))
        return;
    remove_files(layout, top);
    layout_add_mount(layout, path, top, MOUNT_SYSTEM);
}

void prepared_mount_trees(Plan *plan) {
    /* For the other backends each mount costs more. */
    if (!plan->system || !plan->backend->takes_snapshot)
        return;
    cleanup_free char *copy = path_dirname(plan->system->etc), *trees = path_join(copy, "trees");
    for (size_t i = 0; i < COUNT(TOPS); i++)
        mount_tree(&plan->layout, TOPS[i], trees);
}
