#include "confine/hide.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "confine/walk.h"

/* Of a segment of a pattern with a segment of a path: some seconds of CPU. */
#define COMPARISONS_MAX 100000000

typedef struct GlobSearch {
    Walk walk;
    const Layout *layout;
    const LayoutMount *mount;
    Strv *patterns; /* the layout's, each split into its segments */
    size_t pattern_count, comparisons;
    bool beneath_match;
    Hidden *found;
} GlobSearch;

static void search_clear(GlobSearch *search) {
    for (size_t i = 0; i < search->pattern_count; i++)
        strv_clear(&search->patterns[i]);
    free(search->patterns);
}

static bool segment_matches(GlobSearch *search, const char *pattern, const char *name) {
    search->comparisons++;
    return fnmatch(pattern, name, 0) == 0;
}

/* `**` stands for any number of segments. Only the latest one needs to be tried again. */
static bool path_matches(GlobSearch *search, const Strv *pattern, const Strv *path) {
    size_t at = 0, after_star = 0, retry = 0;
    for (size_t i = 0; i < path->count;) {
        if (at < pattern->count && streq(pattern->items[at], "**")) {
            after_star = ++at;
            retry = i;
        } else if (at < pattern->count &&
                   segment_matches(search, pattern->items[at], path->items[i])) {
            at++;
            i++;
        } else if (after_star > 0) {
            at = after_star;
            i = ++retry;
        } else {
            return false;
        }
    }
    while (at < pattern->count && streq(pattern->items[at], "**"))
        at++;
    return at == pattern->count;
}

static bool is_matched(GlobSearch *search, const char *path) {
    cleanup_strv Strv segments = {0};
    for (const Strv *at = search->patterns; at < search->patterns + search->pattern_count; at++) {
        /* The last segment alone rules out nearly all. */
        if (at->count > 0 &&
            !segment_matches(search, at->items[at->count - 1], path_basename(path)))
            continue;
        if (segments.count == 0)
            strv_split(&segments, path, "/");
        if (path_matches(search, at, &segments))
            return true;
    }
    return false;
}

static bool is_or_is_beneath_match(GlobSearch *search, const char *path) {
    cleanup_free char *parent = path_dirname(path);
    return is_matched(search, path) || (path[1] && is_or_is_beneath_match(search, parent));
}

static bool is_mounted(const Layout *layout, const char *path) {
    for (const LayoutMount *at = layout->mounts; at < layout->mounts + layout->mount_count; at++)
        if ((at->flags & MOUNT_CAN_HIDE) && path_within(path, at->source))
            return true;
    return false;
}

static void add_id(Hidden *hidden, const struct stat *status) {
    *APPEND(hidden->ids, hidden->count) = (FileId){status->st_dev, status->st_ino};
}

/* The link itself stays in sight. Where the code can remove it, a later sandbox would not know that
 * its target is to be hidden. */
static int add_target(GlobSearch *search, const char *link, Error *error) {
    cleanup_free char *target = realpath(link, NULL);
    struct stat status;
    if (!target || stat(target, &status) < 0)
        return 0;
    bool mounted = is_mounted(search->layout, target);
    if (mounted && search->walk.writable && !is_or_is_beneath_match(search, target))
        return fail_as(error, ERROR_MOUNT_REFUSED,
                       "%s is to be hidden, but is a link that the code could remove. Hide %s too",
                       link, target);
    add_id(search->found, &status);
    if (!mounted || !S_ISDIR(status.st_mode))
        return 0;
    search->beneath_match = true;
    int result =
        walk_into(&search->walk, &(WalkEntry){AT_FDCWD, "", target, target, DT_DIR}, error);
    search->beneath_match = false;
    return result;
}

static int search_entry(Walk *walk, const WalkEntry *entry, Error *error) {
    GlobSearch *search = (GlobSearch *)walk;
    if (search->comparisons > COMPARISONS_MAX)
        return fail(error, E2BIG, "it holds too many files for so many patterns in `hide`");
    cleanup_free char *path = path_join(search->mount->source, entry->path);
    bool beneath = search->beneath_match;
    if (!beneath && !is_matched(search, path))
        return walk_into(walk, entry, error);
    if (entry->type == DT_LNK)
        return beneath ? 0 : add_target(search, path, error);
    struct stat status;
    if (fstatat(entry->dir, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot look at %s", entry->path);
    add_id(search->found, &status);
    search->beneath_match = true;
    int result = walk_into(walk, entry, error);
    search->beneath_match = beneath;
    return result;
}

static int search_mount(GlobSearch *search, const LayoutMount *mount, Error *error) {
    struct stat status;
    cleanup_close int fd = open_without_links(mount->source, O_PATH);
    if (fd < 0)
        return fail(error, -fd, "%s", strerror(-fd));
    if (fstat(fd, &status) < 0)
        return fail_errno(error, "cannot look at it");
    if (is_or_is_beneath_match(search, mount->source))
        add_id(search->found, &status);
    search->mount = mount;
    search->walk = (Walk){search_entry, mount->flags & MOUNT_WRITABLE};
    return S_ISDIR(status.st_mode) ? walk_top(&search->walk, fd, error) : 0;
}

static int compare_ids(const void *first, const void *second) {
    const FileId *a = first, *b = second;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

static void split_patterns(GlobSearch *search) {
    STRV_FOREACH (pattern, &search->layout->hide)
        strv_split(APPEND(search->patterns, search->pattern_count), pattern, "/");
}

bool hidden_matches(const Layout *layout, const char *path) {
    cleanup(search_clear) GlobSearch search = {.layout = layout};
    split_patterns(&search);
    return is_matched(&search, path);
}

int hidden_find(const Layout *layout, Hidden *out, Error *error) {
    if (layout->hide.count == 0)
        return 0;
    cleanup(search_clear) GlobSearch search = {.layout = layout, .found = out};
    split_patterns(&search);
    for (const LayoutMount *at = layout->mounts; at < layout->mounts + layout->mount_count; at++)
        if ((at->flags & MOUNT_CAN_HIDE) && search_mount(&search, at, error) < 0)
            return fail_prefix(error, "cannot mount %s", at->source);
    if (out->count > 0)
        qsort(out->ids, out->count, sizeof *out->ids, compare_ids);
    return 0;
}

void hidden_clear(Hidden *hidden) {
    free(hidden->ids);
    *hidden = (Hidden){0};
}

typedef struct Locator {
    Walk walk;
    const Hidden *hidden;
    Protected *out;
} Locator;

static bool is_hidden(const Hidden *hidden, const struct stat *status) {
    FileId id = {status->st_dev, status->st_ino};
    return bsearch(&id, hidden->ids, hidden->count, sizeof id, compare_ids);
}

static int locate_entry(Walk *walk, const WalkEntry *entry, Error *error) {
    Locator *locator = (Locator *)walk;
    struct stat status;
    if (fstatat(entry->dir, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot look at %s", entry->path);
    if (!is_hidden(locator->hidden, &status))
        return walk_into(walk, entry, error);
    if (locator->out->hidden.count == HIDDEN_MAX)
        return fail(error, E2BIG, "`hide` matches more than %d of its files; hide their folders",
                    HIDDEN_MAX);
    /* Moved to another path, it might not match when the next sandbox is made. */
    if (walk->writable)
        protected_pin(locator->out, entry->dir_path);
    strv_add(&locator->out->hidden, entry->path);
    return 0;
}

int hidden_locate(const Hidden *hidden, const LayoutMount *mount, int fd, Protected *out,
                  Error *error) {
    if (hidden->count == 0 || !(mount->flags & MOUNT_CAN_HIDE))
        return 0;
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(error, "cannot look at it");
    if (is_hidden(hidden, &status))
        return fail_as(error, ERROR_MOUNT_REFUSED, "`hide` covers all of it");
    Locator locator = {{locate_entry, mount->flags & MOUNT_WRITABLE}, hidden, out};
    return S_ISDIR(status.st_mode) ? walk_top(&locator.walk, fd, error) : 0;
}
