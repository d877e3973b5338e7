#include "store/files/walk.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "store/files/attributes.h"
#include "store/tree.h"

typedef struct TreeWalk {
    const Visitor *visitor;
    bool merged;
    json_t *met; /* inode number: path, for files with several names */
} TreeWalk;

/* The folders that make up one folder of the merged view, highest first. */
typedef struct Folders {
    int *fds;
    size_t count;
} Folders;

static void folders_close(Folders *folders) {
    for (size_t i = 0; i < folders->count; i++)
        close_fd(&folders->fds[i]);
    free(folders->fds);
}

static int folders_add(Folders *folders, int dir, const char *name, Error *error) {
    int fd = open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fail(error, -fd, "cannot open the folder: %s", strerror(-fd));
    *APPEND(folders->fds, folders->count) = fd;
    return 0;
}

/* The index of the highest of `folders`, from `start` on, that has `name`; or their count. */
static int find(const Folders *folders, size_t start, const char *name, struct stat *status,
                Error *error) {
    for (; start < folders->count; start++) {
        if (fstatat(folders->fds[start], name, status, AT_SYMLINK_NOFOLLOW) == 0)
            break;
        if (errno != ENOENT)
            return fail_errno(error, "cannot examine it");
    }
    return (int)start;
}

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): `fds` is NULL only if there are none */
/* Folders of one name merge downwards until one is opaque or something else has the name. */
static int gather(const Folders *above, int index, const char *name, Folders *out, Error *error) {
    struct stat status;
    do {
        TRY(folders_add(out, above->fds[index], name, error));
        index = find(above, (size_t)index + 1, name, &status, error);
        TRY(index);
    } while ((size_t)index < above->count && S_ISDIR(status.st_mode) &&
             !is_opaque(out->fds[out->count - 1]));
    return 0;
}

static const char *met_before(TreeWalk *walk, const Entry *entry) {
    char inode[24];
    snprintf(inode, sizeof inode, "%llx", (unsigned long long)entry->status.st_ino);
    const char *first = json_string_value(json_object_get(walk->met, inode));
    if (!first && entry->status.st_nlink > 1)
        json_object_set_new(walk->met, inode, json_string_nocheck(entry->path));
    return first;
}

/* Leaves in `below` the folders to descend into, if it is one. */
static int enter(TreeWalk *walk, const Folders *folders, Entry *entry, Folders *below,
                 Error *error) {
    int index = find(folders, 0, entry->name, &entry->status, error);
    TRY(index);
    if ((size_t)index == folders->count || (walk->merged && is_whiteout(&entry->status)))
        return 0;
    entry->dir = folders->fds[index];
    cleanup_close int file = -1;
    if (S_ISREG(entry->status.st_mode)) {
        entry->fd = file = open_beneath(entry->dir, entry->name, O_RDONLY | O_NONBLOCK, 0);
        if (file < 0)
            return fail(error, -file, "cannot open it: %s", strerror(-file));
        entry->first_path = met_before(walk, entry);
    } else if (S_ISDIR(entry->status.st_mode)) {
        if (entry->depth == LAYER_DEPTH_MAX)
            return fail(error, ELOOP, "folders are nested more than %d deep", LAYER_DEPTH_MAX);
        TRY(gather(folders, index, entry->name, below, error));
        entry->fd = below->fds[0];
    }
    return walk->visitor->enter(walk->visitor->arg, entry, error);
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

static int list(const Folders *folders, Strv *names, Error *error) {
    for (size_t i = 0; i < folders->count; i++) {
        cleanup_dir DIR *entries = open_dir_beneath(folders->fds[i], ".");
        if (!entries)
            return fail_errno(error, "cannot list a folder");
        for (const char *name; (errno = 0, name = next_entry(entries));)
            strv_add(names, name);
        if (errno)
            return fail_errno(error, "cannot list a folder");
    }
    strv_sort(names);
    return 0;
}

static int walk_folder(TreeWalk *walk, const Folders *folders, const char *path, unsigned depth,
                       Error *error) {
    const Visitor *visitor = walk->visitor;
    cleanup_strv Strv names = {0};
    if (!folders->fds)
        return 0;
    TRY(list(folders, &names, error));
    for (size_t i = 0; i < names.count; i++) {
        if (i > 0 && streq(names.items[i], names.items[i - 1]))
            continue;
        cleanup_free char *child = path_join(path, names.items[i]);
        cleanup(folders_close) Folders below = {0};
        Entry entry = {.name = names.items[i], .path = child, .depth = depth, .fd = -1};
        if (enter(walk, folders, &entry, &below, error) < 0)
            return fail_prefix(error, "%.200s", child);
        if (below.count == 0)
            continue;
        TRY(walk_folder(walk, &below, child, depth + 1, error));
        if (visitor->leave && visitor->leave(visitor->arg, &entry, error) < 0)
            return fail_prefix(error, "%.200s", child);
    }
    return 0;
}

static int walk_top(const int *layers, size_t count, bool merged, const Visitor *visitor,
                    Error *error) {
    cleanup_json json_t *met = json_object();
    cleanup(folders_close) Folders top = {0};
    while (count > 0)
        TRY(folders_add(&top, layers[--count], ".", error));
    return walk_folder(&(TreeWalk){visitor, merged, met}, &top, "", 0, error);
}

int walk_layer(int layer, const Visitor *visitor, Error *error) {
    return walk_top(&layer, 1, false, visitor, error);
}

int walk_merged(const int *layers, size_t count, const Visitor *visitor, Error *error) {
    return walk_top(layers, count, true, visitor, error);
}
