#include "run/plan/git.h"

#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/path.h"
#include "base/text.h"
#include "wire/places.h"

#define SETTINGS_PATH SANDBOX_ASSETS "/gitconfig"
#define ASK_TIMEOUT_MS 2000

/* Owners and devices differ from those in the index, and git would read every file again.
 * The records of worktrees that are out of sight are read-only, and `git gc` would fail on their
 * reflogs. One that the host adds later is not, and must not expire. */
static const char SETTINGS[] = "[core]\n"
                               "\tcheckStat = minimal\n"
                               "[gc]\n"
                               "\treflogExpire = never\n"
                               "\treflogExpireUnreachable = never\n"
                               "\tworktreePruneExpire = never\n"
                               "[include]\n"
                               "\tpath = /etc/gitconfig\n";

static const struct {
    const char *subject, *cause; /* both on one line */
    const char *hint;
} COMPLAINTS[] = {
    {"could not write config file ", "Device or resource busy",
     "A mounted repository's .git/config is read-only, because git on the host runs what it names. "
     "Use `git -c KEY=VALUE` or `git config --global`, change it on the host, or work in a clone."},
    {".git/hooks/", "Read-only file system",
     "A mounted repository's .git/hooks is read-only, because git on the host runs what is there. "
     "Install the hook on the host, or work in a clone."},
    {"worktrees/", "Read-only file system",
     "The records of worktrees that the sandbox cannot see are read-only, so that git does not "
     "take them for deleted. Mount the worktree too, or do this on the host."},
};

/* The first writable mount that is a repository, else any writable one, else NULL. */
static const Mount *find_mount(const Policy *policy) {
    const Mount *found = NULL;
    for (size_t i = 0; i < policy->mount_count; i++) {
        if (!policy->mounts[i].writable && !policy->mounts[i].is_project)
            continue;
        found = &policy->mounts[i];
        cleanup_free char *git_dir = path_join(found->source, ".git");
        if (faccessat(AT_FDCWD, git_dir, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            break;
    }
    return found;
}

static bool has_writable_mount(const Policy *policy) {
    for (size_t i = 0; i < policy->mount_count; i++)
        if (policy->mounts[i].writable)
            return true;
    return false;
}

static void add_setting(Buf *text, const char *section, const char *key, const char *value) {
    buf_printf(text, "[%s]\n\t%s = \"", section, key);
    for (; *value; value++)
        buf_printf(text, "%s%c", strchr("\"\\\n", *value) ? "\\" : "",
                   *value == '\n' ? 'n' : *value);
    buf_add_text(text, "\"\n");
}

/* The caller's own files, in git's order. A repository's is left out: code may have written it. */
static void include_callers_files(const char *home, Buf *text) {
    const char *chosen = getenv("GIT_CONFIG_GLOBAL"), *config = getenv("XDG_CONFIG_HOME");
    cleanup_strv Strv paths = {0};
    if (chosen) {
        strv_add(&paths, chosen);
    } else {
        strv_take(&paths, config && config[0] ? path_join(config, "git/config")
                                              : path_join(home, ".config/git/config"));
        strv_take(&paths, path_join(home, ".gitconfig"));
    }
    STRV_FOREACH (path, &paths)
        if (path[0] == '/' && access(path, R_OK) == 0)
            add_setting(text, "include", "path", path);
}

/* Git is asked, since an identity is often behind an `includeIf` on the repository's path. */
static void ask_identity(const char *folder, Buf *settings) {
    cleanup_free char *home = home_dir(), *git = find_program("git", SANDBOX_PATH);
    cleanup_buf Buf files = {0}, answer = {0};
    if (home)
        include_callers_files(home, &files);
    if (!git || buf_size(&files) == 0)
        return;
    cleanup_free char *home_variable = xasprintf("HOME=%s", home);
    cleanup_free char *git_dir = xasprintf("GIT_DIR=%s/.git", folder);
    const char *argv[] = {
        git, "config", "--file=-", "--includes", "--null", "--get-regexp", "^user\\.(name|email)$",
        NULL};
    const char *env[] = {home_variable, git_dir, NULL};
    if (spawn_and_wait(argv, env, &files, &answer, NULL, ASK_TIMEOUT_MS, NULL) != 0)
        return;
    const char *end = buf_data(&answer) + buf_size(&answer), *value;
    for (const char *entry = buf_data(&answer); entry < end; entry += strlen(entry) + 1)
        if ((value = text_after(entry, "user.name\n")))
            add_setting(settings, "user", "name", value);
        else if ((value = text_after(entry, "user.email\n")))
            add_setting(settings, "user", "email", value);
}

void git_add_to_layout(const Policy *policy, Layout *layout) {
    /* A server waits for git only when the folder is not the last one's. */
    static char *asked_for;
    static Buf settings;
    const Mount *mount = find_mount(policy);
    if (!mount)
        return;
    if (!asked_for || !streq(asked_for, mount->source)) {
        free(asked_for);
        asked_for = xstrdup(mount->source);
        buf_clear(&settings);
        buf_add_text(&settings, SETTINGS);
        ask_identity(mount->source, &settings);
    }
    layout_add_text(layout, SETTINGS_PATH, buf_data(&settings));
}

/* As the system's settings, these give way to the repository's and to the code's own. */
void git_add_to_env(const Policy *policy, Strv *env) {
    if (has_writable_mount(policy) || policy->project)
        env_put(env, "GIT_CONFIG_SYSTEM=" SETTINGS_PATH);
}

const char *git_hint(const Policy *policy, const char *stderr_tail) {
    cleanup_strv Strv lines = {0};
    if (has_writable_mount(policy))
        strv_split(&lines, stderr_tail, "\n");
    for (size_t i = 0; i < COUNT(COMPLAINTS); i++)
        STRV_FOREACH (line, &lines)
            if (strstr(line, COMPLAINTS[i].subject) && strstr(line, COMPLAINTS[i].cause))
                return COMPLAINTS[i].hint;
    return NULL;
}
