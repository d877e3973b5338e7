/* A program outside /usr is followed through its links. Wherever a link lies in an installation (a
 * venv, a pyenv version, a toolchain), that installation's prefix is mounted too. A prefix is known
 * by a file that only such an installation has, never by its bin folder alone: ~/.local and
 * ~/.cargo have one too, and hold secrets.
 *
 * What is read here may have been written by hostile code, as a download or in a writable mount. So
 * only the caller's own version managers are run, and locate_may_show() checks every result. */
#include "language/locate.h"

#include <glob.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "language/shebang.h"
#include "wire/places.h"

#define LINKS_MAX 40
#define INTERPRETERS_MAX 4 /* scripts run by scripts */
#define MANAGER_TIMEOUT_MS 10000

static const char *const SYSTEM_DIRS[] = {"/usr", "/bin",   "/sbin",
                                          "/lib", "/lib64", "/etc/alternatives"};

static const char *const PREFIX_MARKS[] = {
    "pyvenv.cfg",  "conda-meta", "lib/python3*/os.py", "lib/pypy3*/os.py", "include/node",
    "lib/rustlib", "pkg/tool",   "lib/jrt-fs.jar",     "lib/ruby",
};

/* Each answers `MANAGER which NAME` with a path that has the segment `store`. */
static const struct Manager {
    const char *name, *store;
    const char *variable, *folder; /* it is installed where this says, or in this one of the home */
} MANAGERS[] = {
    {"pyenv", "versions", "PYENV_ROOT", ".pyenv"},
    {"rbenv", "versions", "RBENV_ROOT", ".rbenv"},
    {"nodenv", "versions", "NODENV_ROOT", ".nodenv"},
    {"asdf", "installs", "ASDF_DIR", ".asdf"},
    {"mise", "installs", "CARGO_HOME", ".cargo"},
    {"rustup", "toolchains", "CARGO_HOME", ".cargo"},
    {"volta", "tools", "VOLTA_HOME", ".volta"},
};
#define PACKAGED_MANAGERS "/usr/local/bin:/usr/bin:/snap/bin:/home/linuxbrew/.linuxbrew/bin"

bool is_system_path(const char *path) {
    for (size_t i = 0; i < COUNT(SYSTEM_DIRS); i++)
        if (path_within(path, SYSTEM_DIRS[i]))
            return true;
    return false;
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Not the PATH, on which an activated venv comes first. */
static char *installed_manager(const struct Manager *manager) {
    const char *root = getenv(manager->variable);
    cleanup_free char *home = home_dir();
    cleanup_buf Buf search = {0};
    if (root && root[0])
        buf_printf(&search, "%s/bin:", root);
    if (home)
        buf_printf(&search, "%s/%s/bin:%s/.local/bin:%s/bin:", home, manager->folder, home, home);
    buf_add_text(&search, PACKAGED_MANAGERS);
    return find_program(manager->name, buf_data(&search));
}

/* The manager's own program, if `path` is one of its shims. */
static char *manager_behind(const struct Manager *manager, const char *path) {
    cleanup_free char *dir = path_dirname(path), *root = path_dirname(dir);
    if (streq(path_basename(path), manager->name))
        return NULL;
    if (streq(path_basename(dir), "shims") && strstr(path_basename(root), manager->name))
        return installed_manager(manager);
    /* rustup and Volta link every name to one program. */
    cleanup_free char *program = path_join(dir, manager->name);
    cleanup_free char *shim = xasprintf("%s-shim", program);
    return is_same_file(path, program) || is_same_file(path, shim) ? installed_manager(manager)
                                                                   : NULL;
}

static char *ask_manager(const struct Manager *manager, const char *program, const char *name) {
    cleanup_strv Strv env = {0};
    for (char **assignment = environ; *assignment; assignment++)
        strv_add(&env, *assignment);
    env_put(&env, "RUSTUP_AUTO_INSTALL=0");
    cleanup_buf Buf answer = {0};
    if (spawn_and_wait((const char *[]){program, "which", name, NULL}, (const char **)env.items,
                       NULL, &answer, NULL, MANAGER_TIMEOUT_MS, NULL) != 0)
        return NULL;
    cleanup_free char *line = xmemdup(buf_data(&answer), strcspn(buf_data(&answer), "\n"));
    cleanup_free char *path = path_normalize(line);
    /* A project's files steer the answer, and must not steer it to just any folder. */
    bool plausible = path[0] == '/' && path_has_segment(path, manager->store);
    return plausible && access(path, X_OK) == 0 ? TAKE(path) : NULL;
}

/* A manager takes long to answer, and a server would otherwise wait for it at every run. */
static char *ask_manager_once(const struct Manager *manager, const char *program,
                              const char *shim) {
    static Strv answers; /* SHIM=ANSWER */
    if (!env_get(&answers, shim)) {
        cleanup_free char *answer = ask_manager(manager, program, path_basename(shim));
        strv_addf(&answers, "%s=%s", shim, answer ?: "");
    }
    const char *known = env_get(&answers, shim);
    return known[0] ? xstrdup(known) : NULL;
}

static bool may_be_shim(const char *path) {
    const char *name = path_basename(path);
    return !is_system_path(path) || path_has_segment(path, "shims") || text_after(name, "rust") ||
           text_after(name, "cargo");
}

bool locate_is_managers(const char *path) {
    for (size_t i = 0; i < COUNT(MANAGERS); i++) {
        cleanup_free char *program = manager_behind(&MANAGERS[i], path);
        if (program || streq(path_basename(path), MANAGERS[i].name))
            return true;
    }
    return path_has_segment(path, "shims");
}

char *locate_behind_shim(const char *path) {
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || !(status.st_mode & 0111))
        return NULL;
    if (!may_be_shim(path))
        return path_normalize(path);
    for (size_t i = 0; i < COUNT(MANAGERS); i++) {
        cleanup_free char *program = manager_behind(&MANAGERS[i], path);
        if (program)
            return ask_manager_once(&MANAGERS[i], program, path);
    }
    return path_has_segment(path, "shims") ? NULL : path_normalize(path);
}

char *locate_program(const char *name, const char *search) {
    cleanup_strv Strv dirs = {0};
    strv_split(&dirs, search ?: "", ":");
    STRV_FOREACH (dir, &dirs) {
        cleanup_free char *path = path_join(dir, name);
        char *program = path[0] == '/' ? locate_behind_shim(path) : NULL;
        if (program)
            return program;
    }
    return NULL;
}

void locate_matches(const char *dir, const char *pattern, Strv *out) {
    cleanup_buf Buf whole = {0};
    for (const char *c = dir; *c; c++)
        buf_printf(&whole, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    buf_printf(&whole, "/%s", pattern);
    glob_t found;
    if (glob(buf_data(&whole), 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            strv_add(out, found.gl_pathv[i]);
    globfree(&found);
}

static bool has_prefix_mark(const char *dir) {
    cleanup_strv Strv marks = {0};
    for (size_t i = 0; i < COUNT(PREFIX_MARKS) && marks.count == 0; i++)
        locate_matches(dir, PREFIX_MARKS[i], &marks);
    return marks.count > 0;
}

/* Some install straight into ~/.local, beside every application's data. */
static bool is_installation(const char *dir) {
    return !streq(path_basename(dir), ".local") && has_prefix_mark(dir);
}

bool locate_may_show(const char *resolved) {
    struct stat status;
    if (lstat(resolved, &status) < 0)
        return false;
    if (S_ISREG(status.st_mode))
        return status.st_mode & 0111;
    return streq(path_basename(resolved), "node_modules") || is_installation(resolved);
}

/* The installation that the file `path` belongs to, or NULL. */
static char *prefix_of(const char *path) {
    const char *modules = strstr(path, "/node_modules/");
    if (modules)
        return xmemdup(path, (size_t)(modules - path) + strlen("/node_modules"));
    cleanup_free char *dir = path_dirname(path), *prefix = path_dirname(dir);
    return streq(path_basename(dir), "bin") && is_installation(prefix) ? TAKE(prefix) : NULL;
}

static bool is_shown(const Runtime *runtime, const char *path) {
    STRV_FOREACH (prefix, &runtime->prefixes)
        if (path_within(path, prefix))
            return true;
    return is_system_path(path);
}

/* Programs name a prefix both ways when the way to it goes through a link. */
static void show(Runtime *runtime, const char *path) {
    cleanup_free char *resolved = realpath(path, NULL);
    strv_add(&runtime->prefixes, path);
    if (resolved && !is_shown(runtime, resolved))
        strv_add(&runtime->prefixes, resolved);
}

/* Where the link `path` leads, as an absolute path; NULL if it is no link. */
static char *next_stop(const char *path) {
    char target[PATH_MAX] = {0};
    if (readlink(path, target, sizeof target - 1) < 0)
        return NULL;
    cleanup_free char *dir = path_dirname(path);
    cleanup_free char *resolved = target[0] == '/' ? NULL : realpath(dir, NULL);
    cleanup_free char *joined = path_join(resolved ?: dir, target);
    return path_normalize(joined);
}

int locate_open(const char *path) {
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return -1;
    return open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

/* A venv made with --copies has no link to the interpreter whose library it uses. */
static char *venv_base(const char *prefix) {
    cleanup_free char *path = path_join(prefix, "pyvenv.cfg");
    cleanup_buf Buf text = {0};
    cleanup_strv Strv lines = {0};
    cleanup_close int fd = locate_open(path);
    if (fd >= 0 && read_all(fd, 64 * KIB, &text) == 0)
        strv_split(&lines, buf_data(&text), "\r\n");
    STRV_FOREACH (line, &lines) {
        const char *home = text_after(line, "home = ");
        if (!home || home[0] != '/')
            continue;
        cleanup_free char *program = path_join(home, "python3"), *clean = path_normalize(program);
        return prefix_of(clean);
    }
    return NULL;
}

static void show_installation(Runtime *runtime, const char *prefix) {
    show(runtime, prefix);
    cleanup_free char *base = venv_base(prefix);
    if (base && !is_shown(runtime, base))
        show(runtime, base);
}

bool locate_installation(Runtime *runtime, const char *dir) {
    cleanup_free char *program = path_join(dir, "any"), *prefix = prefix_of(program);
    if (prefix && !is_shown(runtime, prefix))
        show_installation(runtime, prefix);
    return prefix != NULL;
}

static void follow_links(Runtime *runtime, const char *program) {
    cleanup_free char *stop = xstrdup(program);
    for (unsigned hops = 0; stop && hops < LINKS_MAX; hops++) {
        char *next = next_stop(stop);
        if (!is_shown(runtime, stop)) {
            cleanup_free char *prefix = prefix_of(stop);
            if (prefix) {
                show_installation(runtime, prefix);
            } else if (next) {
                strv_add(&runtime->links, stop);
                strv_add(&runtime->links, next);
            } else {
                show(runtime, stop);
            }
        }
        free(stop);
        stop = next;
    }
}

static char *interpreter_of(const char *script) {
    char head[256];
    cleanup_close int fd = locate_open(script);
    ssize_t size = fd < 0 ? -1 : read(fd, head, sizeof head);
    return size > 0 ? shebang_program(head, (size_t)size) : NULL;
}

void locate_needs(Runtime *runtime, const char *program, const char *search) {
    cleanup_free char *current = xstrdup(program);
    for (unsigned depth = 0; current && depth < INTERPRETERS_MAX; depth++) {
        follow_links(runtime, current);
        if (runtime->prefixes.count == 0)
            return;
        cleanup_free char *named = interpreter_of(current);
        free(TAKE(current));
        if (named && named[0] == '/')
            current = locate_behind_shim(named);
        else if (named && (current = locate_program(named, search)))
            locate_add_to_path(runtime, current);
    }
}

void locate_add_to_path(Runtime *runtime, const char *program) {
    cleanup_free char *dir = path_dirname(program), *entry = xasprintf(":%s:", dir);
    if (!strstr(":" SANDBOX_PATH ":", entry) && !strchr(dir, ':') &&
        !strv_contains(&runtime->path, dir))
        strv_add(&runtime->path, dir);
}
