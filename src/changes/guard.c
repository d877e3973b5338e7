#include "changes/guard.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/path.h"
#include "base/text.h"
#include "changes/git.h"
#include "store/tree.h"

#define LINKS_MAX 40 /* in one path, as for the kernel */

/* Matched against each part of a path, so a folder stands for all that is in it. */
static const char SELF_RUNNING[] =
    ".gitattributes .gitmodules .githooks .husky .pre-commit-config.y*ml lefthook*.y*ml "
    ".github .gitlab-ci.yml .circleci Jenkinsfile "
    ".envrc .env mise.toml .mise.toml .tool-versions flake.nix shell.nix "
    ".vscode .idea .devcontainer .zed .dir-locals.el .exrc .nvim.lua .gdbinit .lldbinit "
    ".claude .codex .cursor .gemini .mcp.json CLAUDE.md AGENTS.md "
    "package.json .npmrc .yarnrc* .yarn .pnpmfile.cjs *.config.js *.config.[cm]js *.config.ts "
    "setup.py pyproject.toml conftest.py sitecustomize.py *.pth tox.ini noxfile.py "
    "build.rs .cargo rust-toolchain* [Mm]akefile GNUmakefile CMakeLists.txt meson.build "
    "pom.xml .mvn mvnw gradlew *.gradle *.gradle.kts Gemfile Rakefile .Rprofile";

static const char *const SETTINGS[] = {
    "config",  "config.worktree", "commondir",    "hooks",
    "modules", "info/attributes", "info/exclude", "objects/info/alternates"};

static const char HOOKS[] =
    "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg "
    "commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update "
    "proc-receive post-receive post-update reference-transaction push-to-checkout pre-auto-gc "
    "post-rewrite sendemail-validate post-index-change";

bool guard_points_out(const char *path) {
    static Strv patterns;
    cleanup_strv Strv parts = {0};
    if (patterns.count == 0)
        strv_split(&patterns, SELF_RUNNING, " ");
    strv_split(&parts, path, "/");
    STRV_FOREACH (part, &parts)
        STRV_FOREACH (pattern, &patterns)
            if (fnmatch(pattern, part, 0) == 0)
                return true;
    return false;
}

bool guard_reserves_name(const char *name) {
    return strcasecmp(name, ".git") == 0 || text_after(name, STAGE_PREFIX);
}

static bool either_has(int upper, int lower, const char *name) {
    return stamp_at(upper, name).mode || stamp_at(lower, name).mode;
}

bool guard_sees_repository(int upper, int lower) {
    return either_has(upper, lower, "HEAD") &&
           (either_has(upper, lower, "commondir") ||
            (either_has(upper, lower, "objects") && either_has(upper, lower, "refs")));
}

void guard_note_settings(int upper, const char *path, Manifest *manifest) {
    for (size_t i = 0; i < COUNT(SETTINGS); i++) {
        cleanup_close int found = open_beneath(upper, SETTINGS[i], O_PATH, 0);
        cleanup_free char *name = path_join(path, SETTINGS[i]);
        if (found >= 0)
            manifest_leave_out(manifest, name);
    }
}

bool guard_covers(const Strv *settings, const char *path) {
    STRV_FOREACH (setting, settings)
        if (path_within(path, setting) || path_within(setting, path))
            return true;
    return false;
}

static void add_inside(const char *project, const char *path, Strv *out) {
    const char *inside = path_within(path, project);
    if (inside && inside[0] && !strv_contains(out, inside))
        strv_add(out, inside);
}

/* Adds where a path leads, which need not exist yet, and all that decides so: each link on the
 * way, and each folder that is left by "..". Returns where it leads. */
static char *add_place(const char *project, const char *dir, const char *path, Strv *out) {
    cleanup_free char *home = home_dir();
    cleanup_free char *whole =
        home && text_after(path, "~/") ? path_join(home, path + 2) : path_join(dir, path);
    char *at = xstrdup("/");
    unsigned links = 0;
    for (const char *rest = whole; *(rest += strspn(rest, "/"));) {
        cleanup_free char *name = xmemdup(rest, strcspn(rest, "/")), *joined = path_join(at, name);
        char target[PATH_MAX] = "";
        bool is_link = links < LINKS_MAX && readlink(joined, target, sizeof target - 1) > 0;
        rest += strlen(name);
        if (is_link || streq(name, ".."))
            add_inside(project, joined, out);
        if (is_link) {
            cleanup_free char *start = path_join(at, target);
            char *followed = xasprintf("%s/%s", start, rest);
            free(whole);
            rest = whole = followed;
            links++;
        }
        free(at);
        at = path_normalize(is_link ? "/" : joined);
    }
    add_inside(project, at, out);
    return at;
}

/* A hook is often a link to a script in the tree. The project's top is a folder of hooks only by
 * the names that hooks have. */
static void add_hooks(const char *project, const char *dir, const char *hooks, Strv *out) {
    cleanup_free char *path = add_place(project, dir, hooks, out);
    cleanup_strv Strv names = {0};
    strv_split(&names, HOOKS, " ");
    STRV_FOREACH (name, &names)
        free(add_place(project, path, name, out));
}

/* Git takes a relative path from the top of the repository, which may lie above the project. */
static void add_settings(const char *project, const char *top, const Strv *settings, Strv *out) {
    for (size_t i = 0; i + 1 < settings->count; i += 2) {
        const char *origin = text_after(settings->items[i], "file:"),
                   *setting = settings->items[i + 1];
        const char *value = strchr(setting, '\n');
        if (!origin || !value++)
            continue;
        cleanup_free char *file = path_join(top, origin), *beside = path_dirname(file);
        free(add_place(project, top, origin, out));
        if (text_after(setting, "core.hookspath\n"))
            add_hooks(project, top, value, out);
        else if (text_after(setting, "core.fsmonitor\n"))
            free(add_place(project, top, value, out));
        else if (text_after(setting, "include"))
            free(add_place(project, beside, value, out));
    }
}

int guard_find_settings(Review *review, Strv *out, Error *error) {
    const char *project = review->set.project;
    cleanup_strv Strv places = {0}, settings = {0};
    int listed =
        git_list(review, IN_SURROUNDINGS, GIT_ARGS("config", "-z", "--list", "--show-origin"), NULL,
                 '\0', &settings, error);
    if (listed == -ENOTSUP && !git_has_repository(review))
        return 0;
    TRY(listed);
    /* This fails where there is no repository. The code may make one, under the user's settings. */
    int found =
        git_list(review, IN_SURROUNDINGS, GIT_ARGS("rev-parse", "--show-cdup", "--git-common-dir"),
                 NULL, '\n', &places, error);
    TRY(found == -ECHILD ? 0 : found);
    bool has_tree = places.count == 2;
    cleanup_free char *above = path_join(project, has_tree ? places.items[0] : "");
    cleanup_free char *top = path_normalize(above);
    cleanup_free char *git_dir = path_join(project, has_tree ? places.items[1] : review->set.repository ?: ".git");
    add_hooks(project, git_dir, "hooks", out);
    free(add_place(project, git_dir, "config", out));
    add_settings(project, top, &settings, out);
    return 0;
}
