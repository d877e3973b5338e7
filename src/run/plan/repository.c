#include "run/plan/repository.h"

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "confine/worktrees.h"

/* As git writes core.worktree. */
#define WORKTREE_SETTING "\n\tworktree = "

/* One folder, by its path on the host and in the sandbox. */
typedef struct Place {
    const char *source, *target;
} Place;

static bool leads_to(const char *dir, const char *path, const char *expected) {
    cleanup_free char *found = path ? git_resolve(dir, path) : NULL;
    return found && streq(found, expected);
}

/* A record's `commondir` could name any repository, so only the one that holds the record counts.
 */
static bool find_for_worktree(Place folder, Place record, int fd, Repository *out) {
    cleanup_free char *back = git_read_file(fd, "gitdir"), *common = git_read_file(fd, "commondir");
    cleanup_free char *own = path_join(folder.source, ".git");
    cleanup_free char *records = path_dirname(record.source);
    out->source = path_dirname(records);
    if (!streq(path_basename(records), "worktrees") || !leads_to(record.source, back, own) ||
        !leads_to(record.source, common, out->source))
        return false;
    out->target = git_resolve(record.target, common);
    out->git_file = git_resolve(record.target, back);
    return true;
}

/* Git works in the folder that the setting names, so it must lead to the mount inside as well. */
static bool find_for_submodule(Place folder, Place module, int fd, Repository *out) {
    cleanup_free char *config = git_read_file(fd, "config");
    char *back = config ? strstr(config, WORKTREE_SETTING) : NULL;
    if (!back)
        return false;
    back += strlen(WORKTREE_SETTING);
    back[strcspn(back, "\r\n")] = '\0';
    out->source = xstrdup(module.source);
    out->target = xstrdup(module.target);
    return leads_to(module.source, back, folder.source) &&
           leads_to(module.target, back, folder.target);
}

/* Code that could once write to a folder, if only through --out, can put a repository's files in
 * it. It cannot rename that folder. */
static bool has_git_name(const char *path) {
    return path_has_segment(path, ".git") || path_has_segment(path, ".bare") ||
           text_ends_with(path, ".git") || strstr(path, ".git/modules/") ||
           strstr(path, ".git/worktrees/");
}

static bool is_repository(const char *path) {
    cleanup_close int fd = open_without_links(path, O_PATH | O_DIRECTORY);
    return fd >= 0 && faccessat(fd, "HEAD", F_OK, AT_SYMLINK_NOFOLLOW) == 0 &&
           faccessat(fd, "objects", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool repository_find(const char *source, const char *target, Repository *out) {
    cleanup_close int top = open_without_links(source, O_PATH | O_DIRECTORY);
    cleanup_free char *text = top < 0 ? NULL : git_read_file(top, ".git");
    const char *named = text ? text_after(text, "gitdir: ") : NULL;
    if (!named)
        return false;
    cleanup_free char *on_host = git_resolve(source, named), *inside = git_resolve(target, named);
    cleanup_close int fd = open_without_links(on_host, O_PATH | O_DIRECTORY);
    if (fd < 0)
        return false;
    Place folder = {source, target}, git_dir = {on_host, inside};
    bool linked = faccessat(fd, "commondir", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    return (linked ? find_for_worktree : find_for_submodule)(folder, git_dir, fd, out) &&
           has_git_name(out->source) && is_repository(out->source);
}

void repository_clear(Repository *repository) {
    free(repository->source);
    free(repository->target);
    free(repository->git_file);
    *repository = (Repository){0};
}
