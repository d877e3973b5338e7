#include "run/plan/mounts.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "policy/mounts.h"
#include "run/plan/hide.h"
#include "run/plan/repository.h"
#include "wire/places.h"

static void add_mount(Layout *layout, const char *source, const char *target, unsigned flags) {
    layout_add_mount(layout, source, target,
                     flags | MOUNT_CAN_HIDE | (streq(source, target) ? MOUNT_IN_PLACE : 0));
}

static bool overlap(const char *a, const char *b) {
    return path_within(a, b) || path_within(b, a);
}

/* Whether something that nobody asked for may go at `path`: it must hide and change nothing. */
static bool is_free(const Layout *layout, const char *path) {
    static const char *const scratch[] = {SANDBOX_SCRATCH_DIRS};
    bool taken = mount_check_target(path, NULL) < 0;
    for (size_t i = 0; i < COUNT(scratch); i++)
        taken |= path_within(scratch[i], path) != NULL;
    for (size_t i = 0; i < layout->mount_count; i++)
        taken |= overlap(path, layout->mounts[i].target);
    for (size_t i = 0; i < layout->file_count; i++)
        taken |= overlap(path, layout->files[i].path);
    return !taken;
}

/* A writable mount would be refused for these, and the folder that was asked for with it. */
static bool has_linked_settings(const char *repository) {
    static const char *const names[] = {"hooks", "config"};
    struct stat status;
    for (size_t i = 0; i < COUNT(names); i++) {
        cleanup_free char *path = path_join(repository, names[i]);
        if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
            return true;
    }
    return false;
}

/* A second view of a mount's files would lack whatever the operator has mounted on top of them. */
static bool repeats_a_mount(const char *repository, const char *worktree, const Strv *sources) {
    STRV_FOREACH (source, sources)
        if (path_within(source, repository))
            return true;
    return path_within(repository, worktree);
}

static void mark_worktree(Layout *layout, const char *target) {
    for (size_t i = 0; i < layout->mount_count; i++)
        if (streq(layout->mounts[i].target, target))
            layout->mounts[i].flags |= MOUNT_WORKTREE;
}

/* Shows the repository where the `.git` file says that it is, and that file where the repository
 * says that it is. Without the second, git would take the worktree for deleted. */
static void add_repository(Layout *layout, const Strv *sources, const char *source,
                           const Mount *mount) {
    cleanup(repository_clear) Repository repository = {0};
    if (!repository_find(source, mount->target, &repository))
        return;
    cleanup_free char *checked = NULL;
    bool writable = mount->writable && !has_linked_settings(repository.source);
    if (is_free(layout, repository.target) &&
        !repeats_a_mount(repository.source, source, sources) &&
        mount_check_source(repository.source, writable, &checked, NULL) == 0 &&
        streq(checked, repository.source))
        add_mount(layout, checked, repository.target,
                  mount->is_project ? MOUNT_WRITABLE | MOUNT_REPOSITORY
                  : writable        ? MOUNT_WRITABLE
                                    : 0);
    if (!repository.git_file)
        return;
    cleanup_free char *on_host = path_join(source, ".git");
    cleanup_free char *inside = path_join(mount->target, ".git");
    bool elsewhere = is_free(layout, repository.git_file);
    if (elsewhere)
        add_mount(layout, on_host, repository.git_file, 0);
    if (elsewhere || streq(inside, repository.git_file))
        mark_worktree(layout, mount->target);
}

/* Whoever hides `.git` means the history, wherever git keeps it. */
static bool hides_history(const Policy *policy, const Layout *layout, const char *source) {
    cleanup_free char *path = path_join(source, ".git");
    return hide_names(policy, layout, path);
}

/* A shell's $PWD keeps the links that led to a folder, and a mount's default target does not. */
static void link_callers_folder(const Policy *policy, Layout *layout) {
    const char *pwd = getenv("PWD");
    if (!pwd || pwd[0] != '/' || policy->mount_count == 0)
        return;
    cleanup_free char *path = path_normalize(pwd);
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        cleanup_free char *start = xmemdup(path, (size_t)(end - path));
        cleanup_free char *real = is_free(layout, start) ? realpath(start, NULL) : NULL;
        for (size_t i = 0; real && i < layout->mount_count; i++) {
            const LayoutMount *mount = &layout->mounts[i];
            if ((mount->flags & MOUNT_IN_PLACE) &&
                (path_within(real, mount->target) || (!*end && path_within(mount->target, real)))) {
                layout_add_link(layout, start, real);
                return;
            }
        }
    }
}

int mounts_add_to_layout(const Policy *policy, Layout *layout, Error *error) {
    cleanup_strv Strv sources = {0};
    for (const Mount *at = policy->mounts; sources.count < policy->mount_count; at++) {
        char *source;
        /* A project's changes are meant to reach the host, so it is judged as writable. */
        bool changes = at->writable || at->is_project;
        TRY(mount_check_source(at->source, changes, &source, error));
        add_mount(layout, source, at->target,
                  (changes ? MOUNT_WRITABLE : 0) | (at->is_project ? MOUNT_PROJECT : 0));
        strv_take(&sources, source);
        if (at->is_project && !streq(source, at->source))
            return fail_as(error, ERROR_MOUNT_REFUSED, "the project %s now leads to %s", at->source,
                           source);
    }
    /* Of two worktrees of one repository, a writable one decides how it is mounted. */
    for (int writable = 1; writable >= 0; writable--)
        for (size_t i = 0; i < sources.count; i++)
            if ((policy->mounts[i].writable || policy->mounts[i].is_project) == writable &&
                !hides_history(policy, layout, sources.items[i]))
                add_repository(layout, &sources, sources.items[i], &policy->mounts[i]);
    link_callers_folder(policy, layout);
    hide_add_to_layout(policy, layout);
    return 0;
}
