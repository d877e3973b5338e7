#include "confine/worktrees.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"

#define GIT_FILE_MAX (64 * KIB)

char *git_read_file(int dir, const char *name) {
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    /* It may be a FIFO by now. */
    cleanup_close int fd = open_beneath(dir, name, O_RDONLY | O_NONBLOCK, 0);
    cleanup_buf Buf text = {0};
    if (fd < 0 || read_all(fd, GIT_FILE_MAX, &text) < 0)
        return NULL;
    size_t size = strlen(buf_data(&text));
    while (size > 0 && strchr("\r\n", buf_data(&text)[size - 1]))
        size--;
    return xmemdup(buf_data(&text), size);
}

char *git_resolve(const char *dir, const char *path) {
    cleanup_free char *joined = path_join(dir, path);
    return path_normalize(joined);
}

/* Whether the host's `path` is within `mount`, with no other mount on top of it. */
static bool shows(const Layout *layout, const LayoutMount *mount, const char *path) {
    const char *rest = path_within(path, mount->source);
    if (!rest)
        return false;
    cleanup_free char *inside = git_resolve(mount->target, rest);
    for (const LayoutMount *at = mount + 1; at < layout->mounts + layout->mount_count; at++)
        if (path_within(inside, at->target))
            return false;
    return true;
}

static bool stays_beneath(const char *dir, const char *relative) {
    /* With names for the folders above, leaving and coming back does not pass for staying. */
    cleanup_free char *from = xasprintf("/\n/\n/%s", dir), *to = git_resolve(from, relative);
    return !strchr(relative, '\n') && path_within(to, "/\n/\n");
}

bool worktree_is_shown(const Layout *layout, const LayoutMount *mount, int record,
                       const char *path) {
    cleanup_free char *named = git_read_file(record, "gitdir");
    if (!named)
        return false;
    cleanup_free char *on_host = path_join(mount->source, path);
    cleanup_free char *file = git_resolve(on_host, named), *worktree = path_dirname(file);
    cleanup_close int fd = open_without_links(file, O_PATH);
    if (fd < 0)
        return false;
    bool relative = named[0] != '/';
    if (relative && stays_beneath(path, named))
        return shows(layout, mount, file);
    bool keeps_path = !relative || (mount->flags & MOUNT_IN_PLACE);
    for (const LayoutMount *at = layout->mounts; at < layout->mounts + layout->mount_count; at++) {
        bool is_it = (at->flags & MOUNT_WORKTREE) && streq(at->source, worktree);
        if (is_it || (keeps_path && (at->flags & MOUNT_IN_PLACE) && shows(layout, at, file)))
            return true;
    }
    return false;
}
