#include "builder/copy/select.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "builder/copy/resolve.h"
#include "builder/dockerfile/patterns.h"
#include "store/tree.h"

#define DEPTH_MAX 128

typedef struct Scan {
    int root;
    const Strv *ignore;
    const Selection *selection;
    ItemSink *sink;
    void *arg;
    size_t visits;
    size_t dropped;      /* with `parents`: how many of the source's leading folders are not kept */
    json_t *first_paths; /* of files with several names, by inode */
    Error *error;
} Scan;

/* One file's path in the root, within its source, and within the destination. */
typedef struct Place {
    const char *real, *inner, *copied;
    unsigned depth;
} Place;

void selection_clear(Selection *selection) {
    strv_clear(&selection->sources);
    strv_clear(&selection->exclude);
}

static bool is_unignored(const void *arg, const char *path) {
    const Scan *scan = arg;
    return !scan->ignore || streq(path, ".") || !patterns_exclude(scan->ignore, path);
}

/* Opens a link itself. */
static int look_at(const Scan *scan, const char *path, struct stat *status) {
    cleanup_close int fd = open_beneath(scan->root, path, O_PATH | O_NOFOLLOW, 0);
    return fd < 0 ? fd : fstat(fd, status) < 0 ? -errno : take_fd(&fd);
}

static int list(Scan *scan, const char *folder, unsigned depth, Strv *names) {
    if (depth >= DEPTH_MAX)
        return fail(scan->error, ELOOP, "folders are more than %d deep in %.200s", DEPTH_MAX,
                    folder);
    cleanup_dir DIR *entries = open_dir_beneath(scan->root, folder);
    if (!entries)
        return fail_errno(scan->error, "cannot read %.400s", folder);
    for (const char *name; (name = next_entry(entries)); strv_add(names, name))
        if (++scan->visits > COPIED_ITEMS_MAX)
            return fail(scan->error, EFBIG, "there are more than %d files", COPIED_ITEMS_MAX);
    strv_sort(names);
    return 0;
}

/* Returns whether the patterns leave `real`, which they know as `path`. An excluded folder stays
 * if an exception keeps something in it. */
static int is_kept(Scan *scan, const Strv *patterns, const char *real, const char *path,
                   unsigned depth) {
    struct stat status;
    if (!patterns || streq(path, ".") || !patterns_exclude(patterns, path))
        return 1;
    cleanup_close int fd = patterns_reach_into(patterns, path) ? look_at(scan, real, &status) : -1;
    if (fd < 0 || !S_ISDIR(status.st_mode))
        return 0;
    cleanup_strv Strv names = {0};
    TRY(list(scan, real, depth, &names));
    STRV_FOREACH (name, &names) {
        cleanup_free char *real_child = join_relative(real, name),
                          *child = join_relative(path, name);
        int kept = is_kept(scan, patterns, real_child, child, depth + 1);
        if (kept)
            return kept;
    }
    return 0;
}

/* The path under which this file has been given already, or "". */
static const char *first_path(Scan *scan, const Item *item) {
    char key[40];
    if (item->status.st_nlink < 2 || item->named)
        return "";
    snprintf(key, sizeof key, "%llx.%llx", (unsigned long long)item->status.st_dev,
             (unsigned long long)item->status.st_ino);
    const char *first = json_string_value(json_object_get(scan->first_paths, key));
    if (!first)
        json_object_set_new(scan->first_paths, key, json_string_nocheck(item->path));
    return first ?: "";
}

/* It is checked again once open, since the context may be changing. */
static int open_regular(const Scan *scan, const char *path, struct stat *status) {
    cleanup_close int fd = open_beneath(scan->root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (fd >= 0 && (fstat(fd, status) < 0 || !S_ISREG(status->st_mode)))
        return -ESTALE;
    return take_fd(&fd);
}

/* Returns whether it is a folder. Sockets and devices are left out, as a layer has none. */
static int give(Scan *scan, const char *real, const char *copied, bool named) {
    char target[PATH_MAX] = "";
    Item item = {copied, named, .link = target, .fd = -1, .has_xattrs = !scan->ignore};
    cleanup_close int fd = look_at(scan, real, &item.status);
    mode_t mode = item.status.st_mode;
    if (S_ISREG(mode) && !(item.link = first_path(scan, &item))[0]) {
        close_fd(&fd);
        item.fd = fd = open_regular(scan, real, &item.status);
    }
    if (fd < 0)
        return fail(scan->error, -fd, "cannot read %.400s: %s", real, strerror(-fd));
    if (S_ISLNK(mode) && readlinkat(fd, "", target, sizeof target - 1) < 0)
        return fail_errno(scan->error, "cannot read %.400s", real);
    if (S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode))
        return 0;
    if (scan->sink(scan->arg, &item, scan->error) < 0)
        return fail_prefix(scan->error, "cannot copy %.300s", real);
    return S_ISDIR(mode);
}

static int give_tree(Scan *scan, Place place, bool named) {
    int kept = is_kept(scan, scan->ignore, place.real, place.real, place.depth);
    if (kept > 0)
        kept = is_kept(scan, &scan->selection->exclude, place.real, place.inner, place.depth);
    int is_folder = kept > 0 ? give(scan, place.real, place.copied, named) : kept;
    if (is_folder <= 0)
        return is_folder;
    cleanup_strv Strv names = {0};
    TRY(list(scan, place.real, place.depth, &names));
    STRV_FOREACH (name, &names) {
        cleanup_free char *real = join_relative(place.real, name);
        cleanup_free char *inner = join_relative(place.inner, name);
        cleanup_free char *copied = join_relative(place.copied, name);
        TRY(give_tree(scan, (Place){real, inner, copied, place.depth + 1}, false));
    }
    return 0;
}

/* Follows the links of `path`. Returns whether it leads to something that is not ignored. */
static int find(Scan *scan, const char *path, char **real, struct stat *status) {
    TRY(resolve_in_root(scan->root, path, is_unignored, scan, real, scan->error));
    cleanup_close int fd = look_at(scan, *real, status);
    if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP)
        return 0;
    if (fd < 0)
        return fail(scan->error, -fd, "cannot read %.400s: %s", path, strerror(-fd));
    return is_kept(scan, scan->ignore, *real, *real, 0);
}

/* Gives the folders above `path` that are kept, and leaves in `copied` where `path` goes. */
static int give_parents(Scan *scan, const char *path, char **copied) {
    const char *kept = path;
    for (size_t i = 0; i < scan->dropped && *kept; i++) {
        kept = strchrnul(kept, '/');
        kept += *kept == '/';
    }
    for (const char *slash = kept; (slash = strchr(slash, '/')); slash++) {
        cleanup_free char *folder = xmemdup(path, (size_t)(slash - path)), *real = NULL;
        TRY(resolve_in_root(scan->root, folder, is_unignored, scan, &real, scan->error));
        TRY(give(scan, real, folder + (kept - path), false));
    }
    *copied = xstrdup(*kept ? kept : ".");
    return 0;
}

/* Returns whether it exists. Of a folder the contents are copied, and of a link what it leads to.
 */
static int give_source(Scan *scan, const char *path) {
    struct stat status;
    cleanup_free char *real = NULL, *copied = NULL;
    int found = find(scan, path, &real, &status);
    if (found <= 0)
        return found;
    bool is_folder = S_ISDIR(status.st_mode), parents = scan->selection->parents;
    const char *inner = is_folder ? "." : path_basename(path);
    if (parents)
        TRY(give_parents(scan, path, &copied));
    json_object_clear(scan->first_paths);
    TRY(give_tree(scan, (Place){real, parents ? path : inner, copied ?: inner},
                  !is_folder && !parents));
    return 1;
}

/* Gives all that matches the segments in `rest` beneath `path`. */
static int give_matches(Scan *scan, const char *path, char *const *rest, unsigned depth) {
    struct stat status;
    if (!*rest)
        return give_source(scan, path);
    bool any_depth = scan->selection->parents && streq(*rest, "**");
    if (any_depth)
        TRY(give_matches(scan, path, rest + 1, depth + 1));
    cleanup_free char *real = NULL;
    int found = find(scan, path, &real, &status);
    if (found <= 0 || !S_ISDIR(status.st_mode) || (any_depth && !rest[1]))
        return found;
    cleanup_strv Strv names = {0};
    TRY(list(scan, real, depth, &names));
    STRV_FOREACH (name, &names) {
        cleanup_free char *child = join_relative(path, name), *entry = join_relative(real, name);
        /* ** enters no link, which might lead in a circle. */
        cleanup_close int fd = any_depth ? look_at(scan, entry, &status) : -1;
        if (any_depth ? fd >= 0 && S_ISDIR(status.st_mode) : glob_matches(*rest, name))
            TRY(give_matches(scan, child, rest + !any_depth, depth + 1));
    }
    return 0;
}

/* A ".." at the top stays at the top. */
static void split_source(const char *source, size_t size, Strv *segments) {
    cleanup_free char *absolute = xasprintf("/%.*s", (int)size, source);
    cleanup_free char *clean = path_normalize(absolute);
    strv_split(segments, clean, "/");
}

static int select_source(Scan *scan, const char *source) {
    cleanup_strv Strv segments = {0}, dropped = {0};
    const char *pivot = strstr(source, "/./");
    split_source(source, strlen(source), &segments);
    split_source(source, pivot ? (size_t)(pivot - source) : 0, &dropped);
    scan->dropped = dropped.count;
    if (segments.count > 0 && glob_has_wildcard(source)) {
        STRV_FOREACH (segment, &segments)
            TRY(glob_check(segment, scan->error));
        return give_matches(scan, ".", segments.items, 0);
    }
    cleanup_free char *path = segments.count ? strv_join(&segments, "/") : xstrdup(".");
    int found = give_source(scan, path);
    if (found)
        return found;
    return fail(scan->error, ENOENT, "%.400s %s", source,
                !scan->ignore              ? "is not in that stage or image"
                : is_unignored(scan, path) ? "is not in the context"
                                           : "is excluded by .dockerignore");
}

int select_items(int root, const Strv *ignore, const Selection *selection, ItemSink *sink,
                 void *arg, Error *error) {
    cleanup_json json_t *first_paths = json_object();
    Scan scan = {root, ignore, selection, sink, arg, .first_paths = first_paths, .error = error};
    STRV_FOREACH (source, &selection->sources)
        TRY(select_source(&scan, source));
    return 0;
}
