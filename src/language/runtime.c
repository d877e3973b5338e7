/* Chooses the program for a language or a command, and fills in a language's steps. */
#include "language/runtime.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "language/installation.h"
#include "language/java.h"
#include "language/locate.h"
#include "language/placeholders.h"
#include "language/toolchains.h"
#include "policy/fields/isolation.h"
#include "store/image.h"
#include "wire/places.h"

/* A server's --interpreter flags, as NAME=PROGRAM, where NAME is the first of a language's
 * `programs`. Like the PATH, they hold for the whole process. */
static Strv servers_programs;

unsigned runtime_threads(const Policy *policy) {
    unsigned whole = (unsigned)policy->cpus;
    return MAX(whole + (policy->cpus > whole), 1);
}

static char *first_program(const Strv *names, const char *search) {
    STRV_FOREACH (name, names) {
        char *program = name[0] == '/' ? locate_behind_shim(name) : locate_program(name, search);
        if (program)
            return program;
    }
    return NULL;
}

/* The caller's toolchains if they are shown, the system's folders, the language's own, and then the
 * PATH that hutch was started with. */
static char *search_path(const Language *language, const Policy *policy) {
    cleanup_free char *first = strv_join(toolchains_path(policy), ":");
    cleanup_free char *own = strv_join(&language->search, ":");
    return xasprintf("%s:" SANDBOX_PATH ":%s:%s", first, own, getenv("PATH") ?: "");
}

static int not_installed(const Language *language, const char *name, Error *error) {
    if (!language->install)
        return fail(error, ENOENT, "%s needs %s, which is not installed", language->name, name);
    return fail(error, ENOENT, "%s needs %s, which is not installed; try: apt install %s",
                language->name, name, language->install);
}

/* `interpreter` is a program, a name on the PATH, or a folder with the program in it or its bin. */
static int chosen_program(const Language *language, const char *interpreter, char **out,
                          Error *error) {
    cleanup_free char *cwd = interpreter[0] == '/' ? xstrdup("/") : getcwd(NULL, 0);
    if (!cwd)
        return fail_errno(error, "cannot find the current folder");
    cleanup_free char *path = path_join(cwd, interpreter);
    struct stat status;
    if (!strchr(interpreter, '/') && (*out = locate_program(interpreter, getenv("PATH"))))
        return 0;
    if (stat(path, &status) < 0)
        return fail_errno(error, "cannot use the interpreter %s", interpreter);
    cleanup_free char *inside = xasprintf("%s/bin:%s", path, path);
    *out = S_ISDIR(status.st_mode) ? first_program(&language->programs, inside)
                                   : locate_behind_shim(path);
    if (*out)
        return 0;
    if (S_ISDIR(status.st_mode))
        return fail(error, ENOENT, "cannot use the interpreter %s: that folder has no bin/%s",
                    interpreter, language->programs.items[0]);
    return fail(error, ENOEXEC, "cannot use the interpreter %s: it is not a program that runs",
                interpreter);
}

static void add_program(Runtime *runtime, const char *program, const char *search) {
    locate_add_to_path(runtime, program);
    locate_needs(runtime, program, search);
}

/* The folder above the program's bin, unless that holds the whole system's programs. */
static char *installation_of(const char *program) {
    cleanup_free char *resolved = realpath(program, NULL);
    cleanup_free char *bin = path_dirname(resolved ?: program), *root = path_dirname(bin);
    return streq(root, "/") || streq(root, "/usr") || streq(root, "/usr/local") ? NULL : TAKE(root);
}

static int add_tools(Runtime *runtime, const char *search, Error *error) {
    cleanup_free char *dir = path_dirname(runtime->program);
    cleanup_free char *beside_first = xasprintf("%s:%s", dir, search);
    STRV_FOREACH (name, &runtime->language->tools) {
        cleanup_free char *tool = locate_program(name, beside_first);
        if (!tool)
            return not_installed(runtime->language, name, error);
        add_program(runtime, tool, search);
        strv_add(&runtime->executes, tool);
    }
    return 0;
}

/* What every sandbox on the host's root gets, in the order of the PATH. */
static void add_operators_choices(Runtime *runtime, const Policy *policy) {
    STRV_FOREACH (choice, &servers_programs)
        add_program(runtime, strchr(choice, '=') + 1, getenv("PATH"));
    toolchains_add_to_runtime(policy, runtime);
}

static int find_on_host(Runtime *runtime, const char *interpreter, const Policy *policy,
                        Error *error) {
    const Language *language = runtime->language;
    cleanup_free char *search = search_path(language, policy);
    const char *chosen = interpreter ?: env_get(&servers_programs, language->programs.items[0]);
    if (chosen)
        TRY(chosen_program(language, chosen, &runtime->program, error));
    else if (!(runtime->program = first_program(&language->programs, search)))
        return not_installed(language, language->programs.items[0], error);
    /* One that was asked for by its path goes before the toolchains. */
    if (chosen || language->programs.items[0][0] == '/')
        locate_add_to_path(runtime, runtime->program);
    add_operators_choices(runtime, policy);
    add_program(runtime, runtime->program, search);
    return add_tools(runtime, search, error);
}

/* Nothing of the host is shown beside an image, so `interpreter` is a name or path inside it. */
static int find_in_image(Runtime *runtime, const char *name, const char *interpreter,
                         Error *error) {
    const Language *language = runtime->language;
    cleanup(image_close_p) Image *image = NULL;
    TRY(image_open(name, &image, error));
    const char *wanted = interpreter ?: language->programs.items[0];
    runtime->program = image_find_program(image, wanted);
    for (size_t i = 1; !interpreter && !runtime->program && i < language->programs.count; i++)
        runtime->program = image_find_program(image, language->programs.items[i]);
    const char *missing = runtime->program ? NULL : wanted;
    STRV_FOREACH (tool, &language->tools) {
        char *path = image_find_program(image, tool);
        if (path)
            strv_take(&runtime->executes, path);
        else
            missing = missing ?: tool;
    }
    if (missing)
        return fail(error, ENOENT, "%s needs %s, which the image %s does not have", language->name,
                    missing, name);
    return 0;
}

static int fit_to_backend(const Language **language, const Policy *policy, Error *error) {
    bool wasm = backend_runs_modules(policy->backend);
    if ((*language)->is_module && policy->backend && !wasm)
        return fail(error, EINVAL, "a WebAssembly module needs the wasm backend, not %s",
                    policy->backend);
    if (!wasm || (*language)->is_module)
        return 0;
    if (!(*language)->wasm)
        return fail(
            error, EINVAL,
            "the wasm backend runs WASI modules and what compiles to them (C, Go and Rust), "
            "not %s; try the gvisor backend",
            (*language)->name);
    *language = (*language)->wasm;
    return 0;
}

int runtime_for_language(const Language *language, const char *interpreter, const Policy *policy,
                         Runtime *out, Error *error) {
    TRY(fit_to_backend(&language, policy, error));
    cleanup_runtime Runtime runtime = {.language = language};
    if (language->is_module)
        runtime.program = xstrdup(SANDBOX_WASM_RUNNER);
    else if (policy->image)
        TRY(find_in_image(&runtime, policy->image, interpreter, error));
    else
        TRY(find_on_host(&runtime, interpreter, policy, error));

    cleanup_free char *root = language->executes.count ? installation_of(runtime.program) : NULL;
    strv_add(&runtime.executes, runtime.program);
    placeholders_expand(&language->executes, &(Placeholders){.root = root}, &runtime.executes);
    if (language->recipe.count > 1)
        strv_add(&runtime.executes, SANDBOX_RUN);
    strv_extend(&runtime.env, &language->env);
    *out = runtime;
    runtime = (Runtime){0};
    return 0;
}

void runtime_for_any(const Languages *languages, const Policy *policy, Runtime *out) {
    *out = (Runtime){.for_any = true};
    const Language *language;
    for (size_t i = 0; !policy->image && (language = language_at(languages, i)); i++) {
        out->language = language;
        if (language->driver && !language_is_java(language)) /* a JDK is a toolchain */
            find_on_host(out, NULL, policy, &(Error){0});
        free(TAKE(out->program));
    }
    out->language = NULL;
    strv_clear(&out->executes);
    /* As for a one-shot script, whose commands are checked one by one. */
    strv_add(&out->executes, "bash");
}

/* python3.12 is a Python, and so is a folder with bin/python3. */
static bool is_interpreter_for(const Language *language, const char *program) {
    const char *name = path_basename(program);
    STRV_FOREACH (known, &language->shebangs) {
        const char *version = text_after(name, known);
        if (version && (!version[0] || (version[0] >= '0' && version[0] <= '9')))
            return true;
    }
    return strv_contains(&language->programs, name);
}

static int check_needs(const char *program, Error *error) {
    cleanup_runtime Runtime needs = {0};
    locate_needs(&needs, program, getenv("PATH"));
    STRV_FOREACH (prefix, &needs.prefixes) {
        cleanup_free char *resolved = NULL;
        if (installation_check(prefix, &resolved, error) < 0)
            return fail_prefix(error, "cannot show %s to a sandbox", program);
    }
    return 0;
}

static int choose_interpreter(const Languages *languages, const char *interpreter, Error *error) {
    const Language *language;
    for (size_t i = 0; (language = language_at(languages, i)); i++) {
        cleanup_free char *program = NULL;
        if (language->is_module || chosen_program(language, interpreter, &program, NULL) < 0 ||
            !is_interpreter_for(language, program))
            continue;
        TRY(check_needs(program, error));
        env_putf(&servers_programs, "%s=%s", language->programs.items[0], program);
        return 0;
    }
    if (access(interpreter, F_OK) < 0)
        return fail_errno(error, "cannot use the interpreter %s", interpreter);
    return fail(error, EINVAL,
                "cannot use the interpreter %s: it is no language's program, such as python3 or "
                "node, nor a folder with one in its bin",
                interpreter);
}

int runtime_prepare_server(const Languages *languages, const Strv *interpreters,
                           const Policy *policy, Error *error) {
    if (interpreters->count > 0 && policy->image)
        return fail(error, EINVAL,
                    "--interpreter names a program of the host's, which a sandbox "
                    "with an image does not see");
    STRV_FOREACH (interpreter, interpreters)
        TRY(choose_interpreter(languages, interpreter, error));
    const Language *language;
    for (size_t i = 0; (language = language_at(languages, i)); i++) {
        cleanup_runtime Runtime own = {.language = language}, wasm = {.language = language->wasm};
        if (!language->is_module)
            find_on_host(&own, NULL, policy, &(Error){0});
        if (language->wasm)
            find_on_host(&wasm, NULL, policy, &(Error){0});
    }
    return 0;
}

/* Whether `path` means something inside that has nothing to do with the host's file of that name.
 */
static bool is_sandbox_path(const char *path, const Policy *policy) {
    for (size_t i = 0; i < policy->mount_count; i++)
        if (path_within(path, policy->mounts[i].target))
            return true;
    return path_within(path, SANDBOX_WORKSPACE) != NULL;
}

int runtime_for_command(const char *name, const char *callers_path, const Policy *policy,
                        Runtime *out, Error *error) {
    *out = (Runtime){0};
    if (policy->image || backend_runs_modules(policy->backend))
        return 0;
    add_operators_choices(out, policy);
    if (!callers_path)
        return 0;
    if (name[0] == '/' && !is_sandbox_path(name, policy))
        out->program = locate_behind_shim(name);
    else if (name[0] && !strchr(name, '/'))
        out->program = locate_program(name, callers_path);
    if (out->program)
        add_program(out, out->program, callers_path);
    return 0;
}

/* Rust 1.78 renamed the target. */
static const char *rust_wasi_target(const char *root) {
    cleanup_free char *old = xasprintf("%s/lib/rustlib/wasm32-wasi", root ?: "/usr");
    return access(old, F_OK) == 0 ? "wasm32-wasi" : "wasm32-wasip1";
}

int runtime_recipe(const Runtime *runtime, const Policy *policy, const char *source,
                   const Buf *code, const char *build_dir, const Strv *args, Recipe *out,
                   Error *error) {
    const Recipe *recipe = &runtime->language->recipe;
    if (policy->workspace_exec == CHOICE_OFF &&
        strstr(recipe->steps[recipe->count - 1].items[0], "{build}"))
        return fail_as(error, ERROR_DENIED,
                       "%s runs the program that it compiles, so it needs workspace_exec",
                       runtime->language->name);
    cleanup_free char *root = installation_of(runtime->program);
    cleanup_free char *memory = xasprintf("%ju", (uintmax_t)policy->memory_mb);
    cleanup_free char *threads = xasprintf("%u", runtime_threads(policy));
    Placeholders values = {
        .program = runtime->program,
        .root = root ?: "/usr",
        .source = source,
        .build = build_dir,
        .assets = SANDBOX_ASSETS,
        .memory_mb = memory,
        .threads = threads,
        .rust_wasi = recipe->count > 1 ? rust_wasi_target(root) : NULL,
        .args = args,
    };
    *out = (Recipe){0};
    if (runtime->first_step.count > 0 && recipe->count < RECIPE_STEPS_MAX)
        strv_extend(&out->steps[out->count++], &runtime->first_step);
    for (size_t i = 0; i < recipe->count; i++)
        placeholders_expand(&recipe->steps[i], &values, &out->steps[out->count++]);
    return 0;
}
