#include "base/dirs.h"

#include <pwd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

static const char *absolute_from_env(const char *name) {
    const char *value = getenv(name);
    return value && value[0] == '/' ? value : NULL;
}

char *home_dir(void) {
    const char *home = absolute_from_env("HOME");
    if (home)
        return xstrdup(home);
    const struct passwd *account = getpwuid(getuid());
    return account && account->pw_dir[0] == '/' ? xstrdup(account->pw_dir) : NULL;
}

static int choose_dir(const char *own_name, const char *xdg_name, const char *in_home, char **out,
                      Error *error) {
    const char *own = getenv(own_name), *xdg = absolute_from_env(xdg_name);
    if (own && own[0]) {
        cleanup_free char *cwd = own[0] == '/' ? xstrdup("/") : getcwd(NULL, 0);
        if (!cwd)
            return fail_errno(error, "%s is relative and the current folder is unknown", own_name);
        *out = path_join(cwd, own);
    } else if (xdg) {
        *out = path_join(xdg, "hutch");
    } else {
        cleanup_free char *home = home_dir();
        if (!home)
            return fail(error, ENOENT, "there is no home folder; set %s", own_name);
        *out = path_join(home, in_home);
    }
    return 0;
}

int state_dir(char **out, Error *error) {
    return choose_dir("HUTCH_STATE_DIR", "XDG_STATE_HOME", ".local/state/hutch", out, error);
}

int config_dir(char **out, Error *error) {
    return choose_dir("HUTCH_CONFIG_DIR", "XDG_CONFIG_HOME", ".config/hutch", out, error);
}

int cache_dir(char **out, Error *error) {
    return choose_dir("HUTCH_CACHE_DIR", "XDG_CACHE_HOME", ".cache/hutch", out, error);
}

int helper_path(const char *name, char **out, Error *error) {
    static const char *const places[] = {"", "/../libexec/hutch"};
    char self[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return fail_errno(error, "cannot find hutch's own folder through /proc/self/exe");
    cleanup_free char *dir = path_dirname(self);
    for (size_t i = 0; i < COUNT(places); i++) {
        cleanup_free char *path = xasprintf("%s%s/%s", dir, places[i], name);
        if (access(path, X_OK) == 0) {
            *out = path_normalize(path);
            return 0;
        }
    }
    return fail(error, ENOENT, "%s is missing from %s; reinstall hutch", name, dir);
}

int user_path(const char *path, const char *dir, char **out, Error *error) {
    if (!path[0])
        return fail(error, EINVAL, "the path is empty");
    if (strlen(path) >= PATH_MAX)
        return fail(error, EINVAL, "the path is longer than %d bytes", PATH_MAX - 1);
    cleanup_free char *start = NULL;
    if (streq(path, "~") || text_after(path, "~/")) {
        if (!(start = home_dir()))
            return fail(error, EINVAL, "there is no home folder for the ~ in %s", path);
        path += 1 + strspn(path + 1, "/");
    } else if (path[0] != '/' && dir && dir[0] == '/') {
        start = xstrdup(dir);
    } else if (path[0] != '/' && !(start = realpath(dir ? dir : ".", NULL))) {
        return fail_errno(error, "cannot find the folder that %s is relative to", path);
    }
    cleanup_free char *joined = path_join(start ? start : "/", path);
    *out = path_normalize(joined);
    return 0;
}
