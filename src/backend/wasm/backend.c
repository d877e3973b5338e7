/* The WebAssembly backend: a native sandbox in which whatever is started is taken for a WASI module
 * and given to hutch-wasm. Only the steps that compile a module run as they are. */
#include <stdio.h>

#include "backend/native/backend.h"
#include "base/alloc.h"
#include "base/dirs.h"
#include "base/path.h"
#include "base/text.h"
#include "wire/places.h"

/* Its C interface changes between major versions; guest/shims/wasm_runner.c is written for this
 * one. */
#define WASMTIME_MAJOR "51"
#define SYSTEM_HOME "/usr/local/lib/hutch/wasmtime"
#define USERS_HOME ".local/lib/hutch/wasmtime"
#define COMPILER_THREADS 16

#if defined(__x86_64__)
#define LIBRARY "wasmtime/linux-x86_64/_libwasmtime.so"
#elif defined(__aarch64__)
#define LIBRARY "wasmtime/linux-aarch64/_libwasmtime.so"
#endif

/* `dir` is where pip put the package. */
static char *library_in(const char *dir) {
    cleanup_dir DIR *entries = opendir(dir);
    bool fits = false;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        const char *version = text_after(entry->d_name, "wasmtime-");
        if (version && !(fits = text_after(version, WASMTIME_MAJOR ".")))
            return NULL;
    }
    cleanup_free char *path = path_join(dir, LIBRARY);
    return fits ? realpath(path, NULL) : NULL;
}

static int find_library(char **out, Error *error) {
    const char *chosen = getenv("HUTCH_WASMTIME");
    cleanup_free char *home = home_dir();
    cleanup_free char *dir = chosen && chosen[0] ? xstrdup(chosen)
                             : home              ? path_join(home, USERS_HOME)
                                                 : xstrdup(SYSTEM_HOME);
    if ((*out = library_in(dir)) || (!(chosen && chosen[0]) && (*out = library_in(SYSTEM_HOME))))
        return 0;
    return fail(error, ENOENT,
                "Wasmtime " WASMTIME_MAJOR " is not installed; try: python3 -m pip install "
                "--no-deps --target %s 'wasmtime==" WASMTIME_MAJOR ".*' (into an empty folder)",
                dir);
}

static int wasm_check(const Policy *policy, Error *error) {
    cleanup_free char *library = NULL;
    if (policy->image)
        return fail(error, EINVAL,
                    "the wasm backend takes no image: a module sees only the workspace");
    for (size_t i = 0; i < policy->mount_count; i++)
        if (!path_within(policy->mounts[i].target, SANDBOX_WORKSPACE))
            return fail(error, EINVAL,
                        "a module sees only the workspace, so mount %s within " SANDBOX_WORKSPACE,
                        policy->mounts[i].source);
    if (policy->network.rule_count > 0)
        return fail(error, EINVAL,
                    "a module cannot open connections, so the wasm backend takes no network.allow");
    if (policy->publish.count > 0)
        return fail(error, EINVAL, "a module cannot listen, so the wasm backend takes no publish");
    return find_library(&library, error);
}

static int wasm_start(const GuestSpec *spec, Guest **out, Error *error) {
    static const NativeVariant variant = {&WASM_BACKEND, "native", {.processes = COMPILER_THREADS}};
    cleanup_free char *library = NULL, *runner = NULL;
    TRY(find_library(&library, error));
    TRY(helper_path("hutch-wasm", &runner, error));
    cleanup(layout_clear) Layout layout = {0};
    layout_copy(&layout, spec->layout, "");
    layout_add_mount(&layout, runner, SANDBOX_WASM_RUNNER, MOUNT_SYSTEM);
    layout_add_mount(&layout, library, SANDBOX_WASM_LIBRARY, MOUNT_SYSTEM);
    GuestSpec with_runner = *spec;
    with_runner.layout = &layout;
    return native_start_variant(&with_runner, &variant, out, error);
}

/* The caller's variables must not steer native programs, as LD_PRELOAD or GOFLAGS would. So a
 * compiler gets none of them, and the runner gets them in a form that only it reads. */
static void wasm_adapt(const Policy *policy, Command *command) {
    cleanup_strv Strv argv = command->argv, env = command->env;
    command->argv = command->env = (Strv){0};
    if (command->flags & COMMAND_BUILD_STEP) {
        strv_split(&command->env, "HOME=" SANDBOX_HOME " TMPDIR=/tmp PATH=" SANDBOX_PATH, " ");
    } else {
        strv_add(&command->argv, SANDBOX_WASM_RUNNER);
        env_putf(&command->env, "RAYON_NUM_THREADS=%d",
                 MIN((int)policy->cpus + 1, COMPILER_THREADS));
        STRV_FOREACH (assignment, &env)
            strv_addf(&command->env, WASM_ENV_PREFIX "%s", assignment);
    }
    strv_extend(&command->argv, &argv);
}

static Wall wasm_wall(const Policy *policy) {
    return WALL_USER_KERNEL;
}

const Backend WASM_BACKEND = {
    .name = "wasm",
    .start_timeout_s = 60,
    .check = wasm_check,
    .wall = wasm_wall,
    .adapt = wasm_adapt,
    .start = wasm_start,
    .kill = native_kill,
    .usage = native_usage,
    .free = native_free,
};
