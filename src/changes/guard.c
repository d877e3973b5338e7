#include "changes/guard.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "changes/git.h"
#include "store/tree.h"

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

/* Both as it is spelled and where it leads, since either could be changed. */
static void add_place(const char *project, const char *dir, const char *path, Strv *out) {
    cleanup_free char *joined = path_join(dir, path), *spelled = path_normalize(joined);
    cleanup_free char *real = realpath(joined, NULL);
    const char *const both[] = {spelled, real ?: spelled};
    for (size_t i = 0; i < COUNT(both); i++) {
        const char *inside = path_within(both[i], project);
        if (inside && inside[0] && !strv_contains(out, inside))
            strv_add(out, inside);
    }
}

/* A hook is often a link to a script in the tree, which need not exist yet. */
static void add_hooks(const char *project, const char *hooks, Strv *out) {
    cleanup_free char *path = path_join(project, hooks);
    cleanup_dir DIR *entries = opendir(path);
    add_place(project, project, hooks, out);
    for (const char *name; entries && (name = next_entry(entries));) {
        char target[PATH_MAX] = "";
        if (readlinkat(dirfd(entries), name, target, sizeof target - 1) > 0)
            add_place(project, path, target, out);
    }
}

int guard_find_settings(Review *review, Strv *out, Error *error) {
    const char *project = review->set.project;
    cleanup_strv Strv settings = {0};
    if (!git_has_repository(review))
        return 0;
    cleanup_free char *git_dir =
        review->set.repository ? xstrdup(review->set.repository) : path_join(project, ".git");
    cleanup_free char *hooks = path_join(git_dir, "hooks");
    add_hooks(project, hooks, out);
    add_place(project, git_dir, "config", out);
    TRY(git_list(review, IN_PROJECT, GIT_ARGS("config", "-z", "--list", "--show-origin"), NULL,
                 '\0', &settings, error));
    for (size_t i = 0; i + 1 < settings.count; i += 2) {
        const char *origin = text_after(settings.items[i], "file:"),
                   *setting = settings.items[i + 1];
        const char *value = strchr(setting, '\n');
        if (!origin || !value++)
            continue;
        cleanup_free char *file = path_join(project, origin), *beside = path_dirname(file);
        add_place(project, project, origin, out);
        if (text_after(setting, "core.hookspath\n"))
            add_hooks(project, value, out);
        else if (text_after(setting, "core.fsmonitor\n"))
            add_place(project, project, value, out);
        else if (text_after(setting, "include"))
            add_place(project, beside, value, out);
    }
    return 0;
}
