#include "snapshots/stack.h"

#include "base/alloc.h"
#include "base/path.h"
#include "store/files/attributes.h"
#include "store/files/walk.h"

typedef struct Hiding {
    const json_t *kept;
    int top, count;
} Hiding;

/* A snapshot has no opaque folders. An image may, but is asked only for paths that it shows. */
int stack_find(const Layers *layers, const char *path, struct stat *status) {
    cleanup_free char *above = path_dirname(path);
    for (size_t i = layers->count; i-- > 0;) {
        cleanup_close int parent = open_beneath(layers->fds[i], above, O_PATH | O_DIRECTORY, 0);
        if (parent >= 0 && fstatat(parent, path_basename(path), status, AT_SYMLINK_NOFOLLOW) == 0)
            return is_whiteout(status) ? -ENOENT : take_fd(&parent);
        /* A whiteout or a file in place of a folder on the way hides the layers below. */
        if (parent < 0 && parent != -ENOENT)
            break;
    }
    return -ENOENT;
}

void stack_descend(const Layers *layers, const char *path, Layers *out) {
    for (size_t i = 0; i < layers->count; i++) {
        int folder = open_beneath(layers->fds[i], path, O_PATH | O_DIRECTORY, 0);
        if (folder >= 0)
            *APPEND(out->fds, out->count) = folder;
        else if (folder != -ENOENT)
            layers_close(out);
    }
}

static int hide_unless_kept(void *arg, const Entry *entry, Error *error) {
    Hiding *hiding = arg;
    cleanup_free char *above = path_dirname(entry->path);
    if (json_object_get(hiding->kept, entry->path) ||
        (entry->depth > 0 && !json_is_true(json_object_get(hiding->kept, above))))
        return 0;
    hiding->count++;
    cleanup_close int parent = open_beneath(hiding->top, above, O_PATH | O_DIRECTORY, 0);
    return parent < 0 || mknodat(parent, entry->name, S_IFCHR, 0) < 0
               ? fail_errno(error, "cannot mark it as deleted")
               : 0;
}

int stack_hide_the_rest(const Layers *layers, const json_t *kept, int top, Error *error) {
    Hiding hiding = {kept, top};
    TRY(walk_merged(layers->fds, layers->count, &(Visitor){hide_unless_kept, NULL, &hiding},
                    error));
    return hiding.count;
}
