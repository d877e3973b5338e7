#include "language/installation.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "language/activate.h"
#include "language/caches.h"
#include "language/locate.h"
#include "policy/mounts.h"

/* Where an installation's owner, or its package manager, keeps tokens and the addresses that hold
 * them. None is needed to run its programs. */
static const char *const SETTINGS[] = {
    ".[!.]*", /* .condarc, .env, .npmrc, .git */
    "pip.conf",
    "uv.toml",
    "condarc*",
    "conda-meta",
    "etc/npmrc",
    "lib/node_modules/npm/npmrc",
    "conf/management/*.password",
    /* Hooks of virtualenvwrapper, which does not run inside. */
    "bin/postactivate",
    "bin/preactivate",
    "pkgs", /* conda's downloads */
};

int installation_check(const char *path, char **resolved, Error *error) {
    cleanup_free char *real = NULL;
    TRY(mount_check_source(path, false, &real, error));
    if (!locate_may_show(real))
        return fail_as(
            error, ERROR_MOUNT_REFUSED,
            "%s is neither a program nor an installation. If the code may read it, mount it", real);
    *resolved = TAKE(real);
    return 0;
}

static bool has_mount_at(const Layout *layout, const char *path) {
    for (size_t i = 0; i < layout->mount_count; i++)
        if (streq(layout->mounts[i].target, path))
            return true;
    return false;
}

bool installation_is_shown(const char *path, const Policy *policy, const Layout *layout) {
    for (const Mount *mount = policy->mounts; mount < policy->mounts + policy->mount_count; mount++)
        if (streq(mount->source, mount->target) && path_within(path, mount->target))
            return true;
    return has_mount_at(layout, path);
}

/* An empty file or folder of ours, which anyone can read. */
static int blank_source(bool is_folder, char **out, Error *error) {
    cleanup_free char *dir = NULL;
    TRY(caches_dir(&dir, error));
    cleanup_free char *path = path_join(dir, is_folder ? "empty-folder" : "empty-file");
    int made = is_folder ? mkdir(path, 0555) : mknod(path, S_IFREG | 0444, 0);
    if (made == 0 ? chmod(path, is_folder ? 0555 : 0444) < 0 : errno != EEXIST)
        return fail_errno(error, "cannot create %s", path);
    *out = TAKE(path);
    return 0;
}

typedef struct Shown {
    const char *resolved, *path; /* on the host, and inside */
    Layout *layout;
    Strv *covered; /* relative to either */
} Shown;

/* Covers `setting` with `script`, or with a blank if that is NULL. A setting that is a link is
 * covered where it leads. Outside the installation it shows nothing. */
static int cover(const Shown *shown, const char *setting, const ActivateScript *script,
                 Error *error) {
    cleanup_free char *real = realpath(setting, NULL), *source = NULL;
    const char *rest = real ? path_within(real, shown->resolved) : NULL;
    struct stat status;
    if (!rest || !rest[0] || stat(real, &status) < 0 ||
        (!S_ISDIR(status.st_mode) && status.st_size == 0))
        return 0;
    STRV_FOREACH (earlier, shown->covered)
        if (path_within(rest, earlier))
            return 0;
    strv_add(shown->covered, rest);
    if (script && !S_ISDIR(status.st_mode))
        TRY(activate_script_for(script, shown->path, &source, error));
    else
        TRY(blank_source(S_ISDIR(status.st_mode), &source, error));
    cleanup_free char *target = path_join(shown->path, rest);
    if (!has_mount_at(shown->layout, target))
        layout_add_mount(shown->layout, source, target, MOUNT_SYSTEM);
    return 0;
}

/* Conda's base has a bin/activate too, which is a program and is not edited. */
static int replace_activate_scripts(const Shown *shown, Error *error) {
    cleanup_free char *mark = path_join(shown->resolved, "pyvenv.cfg");
    if (access(mark, F_OK) < 0)
        return 0;
    for (const ActivateScript *script = ACTIVATE_SCRIPTS; script->name; script++) {
        cleanup_free char *own = path_join(shown->resolved, script->name);
        TRY(cover(shown, own, script, error));
    }
    return 0;
}

int installation_add_to_layout(const char *resolved, const char *path, Activation activation,
                               Layout *layout, Error *error) {
    layout_add_mount(layout, resolved, path, 0);
    /* The hidden folders of node_modules are its programs and pnpm's packages. */
    if (streq(path_basename(resolved), "node_modules"))
        return 0;
    cleanup_strv Strv prefixes = {0}, settings = {0}, covered = {0};
    const Shown shown = {resolved, path, layout, &covered};
    strv_add(&prefixes, resolved);
    /* Conda's base holds its other environments. */
    locate_matches(resolved, "envs/*", &prefixes);
    STRV_FOREACH (prefix, &prefixes) {
        for (size_t i = 0; i < COUNT(SETTINGS); i++)
            locate_matches(prefix, SETTINGS[i], &settings);
        if (activation == ACTIVATION_PLAIN)
            locate_matches(prefix, "etc/conda", &settings); /* what `conda activate` runs */
    }
    STRV_FOREACH (setting, &settings)
        TRY(cover(&shown, setting, NULL, error));
    return activation == ACTIVATION_PLAIN ? replace_activate_scripts(&shown, error) : 0;
}
