#include "language/installation.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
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
    "etc/conda",
    "etc/npmrc",
    "lib/node_modules/npm/npmrc",
    "conf/management/*.password",
    /* People add their variables to these. */
    "bin/activate",
    "bin/activate.fish",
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

/* A setting that is a link is covered where it leads. Outside the installation it shows nothing. */
static int cover(const char *setting, const char *resolved, const char *path, Strv *covered,
                 Layout *layout, Error *error) {
    cleanup_free char *real = realpath(setting, NULL), *blank = NULL;
    const char *rest = real ? path_within(real, resolved) : NULL;
    struct stat status;
    if (!rest || !rest[0] || stat(real, &status) < 0 ||
        (!S_ISDIR(status.st_mode) && status.st_size == 0))
        return 0;
    STRV_FOREACH (earlier, covered)
        if (path_within(rest, earlier))
            return 0;
    strv_add(covered, rest);
    TRY(blank_source(S_ISDIR(status.st_mode), &blank, error));
    cleanup_free char *target = path_join(path, rest);
    if (!has_mount_at(layout, target))
        layout_add_mount(layout, blank, target, MOUNT_SYSTEM);
    return 0;
}

int installation_add_to_layout(const char *resolved, const char *path, Layout *layout,
                               Error *error) {
    layout_add_mount(layout, resolved, path, 0);
    /* The hidden folders of node_modules are its programs and pnpm's packages. */
    if (streq(path_basename(resolved), "node_modules"))
        return 0;
    cleanup_strv Strv prefixes = {0}, settings = {0}, covered = {0};
    strv_add(&prefixes, resolved);
    /* Conda's base holds its other environments. */
    locate_matches(resolved, "envs/*", &prefixes);
    STRV_FOREACH (prefix, &prefixes)
        for (size_t i = 0; i < COUNT(SETTINGS); i++)
            locate_matches(prefix, SETTINGS[i], &settings);
    STRV_FOREACH (setting, &settings)
        TRY(cover(setting, resolved, path, &covered, layout, error));
    return 0;
}
