/* A folder on the PATH is never shown for being there. It is one of three things:
 *
 * - the bin of an installation, which is shown whole but for its settings;
 * - a version manager's shims, which give way to the installations that the manager chooses;
 * - any other folder, such as ~/.local/bin, whose programs are shown one by one.
 *
 * What fails a mount's checks is left out, since one odd folder must not stop every sandbox. */
#include "language/toolchains.h"

#include <link.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "language/installation.h"
#include "language/locate.h"
#include "policy/fields/isolation.h"
#include "policy/mounts.h"

#define SHOWN_MAX 256   /* installations and lone programs */
#define ENTRIES_MAX 256 /* of a folder whose every program is looked at */
#define SANDBOX_USER_BIN SANDBOX_HOME "/.local/bin"

/* A manager takes a tenth of a second to answer and may have hundreds of shims. So it is asked
 * about these alone, and the rest are found beside its answers. */
static const char *const MAIN_PROGRAMS[] = {
    "python3", "python", "node", "cargo", "rustc", "go", "java", "ruby", "uv", "deno", "bun",
};

/* Passed on if they name something that is shown. */
static const char *const VARIABLES[] = {"JAVA_HOME", "CONDA_PREFIX"};

typedef struct Toolchains {
    Runtime found;
    Strv sources; /* each of `found.prefixes` without links, as it was checked */
} Toolchains;

static bool is_shown(const Toolchains *all, const char *path) {
    STRV_FOREACH (prefix, &all->found.prefixes)
        if (path_within(path, prefix))
            return true;
    return is_system_path(path);
}

/* Takes all that one program or installation needs, or none of it. */
static bool take(Toolchains *all, const Runtime *needs) {
    cleanup_strv Strv prefixes = {0}, sources = {0};
    STRV_FOREACH (prefix, &needs->prefixes) {
        char *source;
        if (is_shown(all, prefix))
            continue;
        if (all->sources.count + sources.count >= SHOWN_MAX ||
            mount_check_target(prefix, NULL) < 0 ||
            installation_check(prefix, &source, &(Error){0}) < 0)
            return false;
        strv_add(&prefixes, prefix);
        strv_take(&sources, source);
    }
    strv_extend(&all->found.prefixes, &prefixes);
    strv_extend(&all->sources, &sources);
    strv_extend(&all->found.links, &needs->links);
    return true;
}

typedef enum Kind {
    KIND_SCRIPT,
    KIND_COMPILED,
    KIND_FOREIGN, /* needs a loader that no sandbox has, as Homebrew's and Nix's programs do */
} Kind;

static Kind kind_of(const char *program) {
    cleanup_close int fd = locate_open(program);
    ElfW(Ehdr) header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return KIND_SCRIPT;
    for (size_t i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        char loader[PATH_MAX] = {0};
        off_t at = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(fd, &segment, sizeof segment, at) != sizeof segment)
            return KIND_FOREIGN;
        if (segment.p_type == PT_INTERP &&
            (pread(fd, loader, sizeof loader - 1, (off_t)segment.p_offset) < 0 ||
             !is_system_path(loader)))
            return KIND_FOREIGN;
    }
    return KIND_COMPILED;
}

/* A script outside any installation is someone's own work, and may well hold a token. */
static bool take_program(Toolchains *all, const char *program) {
    cleanup_runtime Runtime needs = {0};
    if (access(program, X_OK) < 0 || kind_of(program) == KIND_FOREIGN)
        return false;
    cleanup_free char *search = strv_join(&all->found.path, ":");
    locate_needs(&needs, program, search);
    STRV_FOREACH (prefix, &needs.prefixes) {
        struct stat status;
        if (stat(prefix, &status) < 0 ||
            (!S_ISDIR(status.st_mode) && kind_of(prefix) != KIND_COMPILED))
            return false;
    }
    return take(all, &needs);
}

static void add_to_path(Strv *path, const char *dir) {
    if (!strchr(dir, ':') && !strv_contains(path, dir))
        strv_add(path, dir);
}

static bool is_in_any(const Strv *dirs, const char *name) {
    STRV_FOREACH (dir, dirs) {
        cleanup_free char *path = path_join(dir, name);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

static void take_main_programs(Toolchains *all, const char *dir) {
    cleanup_strv Strv answers = {0};
    for (size_t i = 0; i < COUNT(MAIN_PROGRAMS); i++) {
        cleanup_free char *path = path_join(dir, MAIN_PROGRAMS[i]);
        cleanup_free char *program =
            is_in_any(&answers, MAIN_PROGRAMS[i]) ? NULL : locate_behind_shim(path);
        if (!program || !take_program(all, program) || streq(program, path))
            continue;
        strv_take(&answers, path_dirname(program));
        add_to_path(&all->found.path, answers.items[answers.count - 1]);
    }
}

static void take_lone_programs(Toolchains *all, const char *dir) {
    cleanup_strv Strv entries = {0};
    locate_matches(dir, "*", &entries);
    STRV_FOREACH (entry, &entries) {
        struct stat status;
        if (entries.count <= ENTRIES_MAX && stat(entry, &status) == 0 && S_ISREG(status.st_mode) &&
            !locate_is_managers(entry))
            take_program(all, entry);
    }
}

static void take_folder(Toolchains *all, const char *dir) {
    cleanup_runtime Runtime needs = {0};
    bool installed = locate_installation(&needs, dir);
    if (installed && !take(all, &needs))
        return;
    /* Also in an installation or in /usr, where they may be links that lead out of it. */
    take_main_programs(all, dir);
    if (path_has_segment(dir, "shims"))
        return;
    if (!installed && !is_system_path(dir))
        take_lone_programs(all, dir);
    /* What the code installs for itself hides the system's programs, as in any sandbox. */
    cleanup_free char *entry = xasprintf(":%s:", dir);
    if (strstr(":" SANDBOX_PATH ":", entry))
        add_to_path(&all->found.path, SANDBOX_USER_BIN);
    add_to_path(&all->found.path, dir);
}

static void search_path(Toolchains *all) {
    cleanup_strv Strv dirs = {0}, seen = {0};
    strv_split(&dirs, getenv("PATH") ?: "", ":");
    STRV_FOREACH (entry, &dirs) {
        cleanup_free char *dir = path_normalize(entry);
        if (dir[0] == '/' && !strv_contains(&seen, dir) && access(dir, X_OK) == 0)
            take_folder(all, dir);
        strv_add(&seen, dir);
    }
    for (size_t i = 0; i < COUNT(VARIABLES); i++) {
        cleanup_free char *value = path_normalize(getenv(VARIABLES[i]) ?: "");
        if (is_shown(all, value))
            env_putf(&all->found.env, "%s=%s", VARIABLES[i], value);
    }
}

static const Toolchains *toolchains_for(const Policy *policy) {
    static const Toolchains none;
    static Toolchains *callers;
    if (!policy->callers_toolchains || policy->image || backend_runs_modules(policy->backend))
        return &none;
    if (!callers)
        search_path(callers = NEW(Toolchains));
    return callers;
}

const Strv *toolchains_path(const Policy *policy) {
    return &toolchains_for(policy)->found.path;
}

void toolchains_add_to_runtime(const Policy *policy, Runtime *runtime) {
    const Runtime *found = &toolchains_for(policy)->found;
    STRV_FOREACH (dir, &found->path)
        add_to_path(&runtime->path, dir);
    env_merge(&runtime->env, &found->env);
}

/* Whether a mount of the operator's has taken this place for something else. */
static bool is_replaced(const char *path, const Policy *policy) {
    for (size_t i = 0; i < policy->mount_count; i++)
        if (path_within(path, policy->mounts[i].target))
            return true;
    return false;
}

int toolchains_add_to_layout(const Policy *policy, Layout *layout, Error *error) {
    const Toolchains *all = toolchains_for(policy);
    const Strv *links = &all->found.links;
    for (size_t i = 0; i < links->count; i += 2)
        layout_add_link(layout, links->items[i], links->items[i + 1]);
    for (size_t i = 0; i < all->sources.count; i++) {
        const char *source = all->sources.items[i], *prefix = all->found.prefixes.items[i];
        /* It may have been removed since, or replaced by a link. */
        cleanup_close int still_there = open_without_links(source, O_PATH);
        if (still_there >= 0 && locate_may_show(source) && !is_replaced(prefix, policy))
            TRY(installation_add_to_layout(source, prefix, ACTIVATION_PLAIN, layout, error));
    }
    return 0;
}

/* It says nothing of what the host has, since a server's clients read it too. */
const char *toolchains_hint(const Policy *policy) {
    if (policy->image || backend_runs_modules(policy->backend))
        return NULL;
    if (!policy->callers_toolchains)
        return "A program from outside /usr, such as rustup's, pyenv's or nvm's, is found only "
               "with --toolchains caller.";
    return "--toolchains caller leaves out version managers, scripts that belong to no "
           "installation, and what no mount may show. Show such a program's folder with --mount.";
}
