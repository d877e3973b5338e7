#include "builder/copy/resolve.h"

#include "base/alloc.h"
#include "base/path.h"

#define LINKS_MAX 40

char *join_relative(const char *folder, const char *name) {
    if (streq(folder, ".") || streq(name, "."))
        return xstrdup(streq(folder, ".") ? name : folder);
    return xasprintf("%s/%s", folder, name);
}

/* The target, or NULL if it is no link. */
static char *read_link(int root, const char *folder, const char *name) {
    char target[PATH_MAX];
    cleanup_close int dir = open_beneath(root, folder, O_PATH | O_DIRECTORY, 0);
    ssize_t size = dir < 0 ? -1 : readlinkat(dir, name, target, sizeof target);
    return size < 0 ? NULL : xmemdup(target, (size_t)size);
}

static void replace(char **text, char *with) {
    free(*text);
    *text = with;
}

int resolve_in_root(int root, const char *path, LinkFilter *allowed, const void *arg, char **out,
                    Error *error) {
    cleanup_free char *done = xstrdup("."), *todo = xstrdup(path);
    unsigned links = 0;
    for (char *rest = todo; rest;) {
        const char *name = strsep(&rest, "/");
        if (streq(name, ".."))
            replace(&done, strchr(done, '/') ? path_dirname(done) : xstrdup("."));
        if (!name[0] || streq(name, ".") || streq(name, ".."))
            continue;
        cleanup_free char *next = join_relative(done, name), *target = read_link(root, done, name);
        if (strlen(next) >= PATH_MAX)
            return fail(error, ENAMETOOLONG, "the path %.200s is too long", path);
        if (!target || (allowed && !allowed(arg, next))) {
            replace(&done, TAKE(next));
            continue;
        }
        if (++links > LINKS_MAX)
            return fail(error, ELOOP, "%.200s leads through more than %d links", path, LINKS_MAX);
        if (target[0] == '/')
            replace(&done, xstrdup("."));
        replace(&todo, xasprintf("%s/%s", target, rest ?: ""));
        rest = todo;
    }
    *out = TAKE(done);
    return 0;
}
