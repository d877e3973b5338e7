/* The few files and variables that every sandbox gets so that runtimes work as they do on a host.
 * Each file or mount is paid for at every start, so there are as few as will do. */
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "language/caches.h"
#include "language/installation.h"
#include "language/runtime.h"
#include "language/toolchains.h"
#include "wire/places.h"

static const unsigned char SITECUSTOMIZE[] = {
#include "sitecustomize.py.inc"
};
static const unsigned char CERTIFI[] = {
#include "hutch_certifi.py.inc"
};
static const unsigned char PLOTS[] = {
#include "hutch_plots.py.inc"
};
static const unsigned char VIEWER[] = {
#include "hutch_viewer.py.inc"
};
static const unsigned char LAUNCH[] = {
#include "launch.cjs.inc"
};

static const char *const ENVIRONMENT[] = {
    "PYTHONPATH=" RUNTIME_LIB,
    /* What was printed before a timeout must have left the process. */
    "PYTHONUNBUFFERED=1",
    /* No __pycache__ in a mounted project or among the files that a run returns. */
    "PYTHONDONTWRITEBYTECODE=1",
    /* /usr is read-only, so pip falls back to the home, where it can break nothing. */
    "PIP_BREAK_SYSTEM_PACKAGES=1",
    "PIP_DISABLE_PIP_VERSION_CHECK=1",
    "PIP_NO_CACHE_DIR=1",
    "NPM_CONFIG_PREFIX=" SANDBOX_HOME "/.local",
    "NPM_CONFIG_UPDATE_NOTIFIER=false",
};

static const char *const THREAD_COUNTS[] = {
    "OMP_NUM_THREADS",   "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS",   "RAYON_NUM_THREADS",
    "PYTHON_CPU_COUNT",  "GOMAXPROCS",           "CARGO_BUILD_JOBS",
};

int runtime_add_to_layout(const Runtime *runtime, const Policy *policy, Layout *layout,
                          Error *error) {
    const uint32_t mode = S_IFREG | 0644;
    layout_add_file(layout, RUNTIME_LIB "/sitecustomize.py", mode, SITECUSTOMIZE,
                    sizeof SITECUSTOMIZE);
    layout_add_file(layout, RUNTIME_LIB "/hutch_certifi.py", mode, CERTIFI, sizeof CERTIFI);
    layout_add_file(layout, RUNTIME_LIB "/hutch_plots.py", mode, PLOTS, sizeof PLOTS);
    layout_add_file(layout, RUNTIME_LIB "/hutch_viewer.py", mode, VIEWER, sizeof VIEWER);
    layout_add_file(layout, RUNTIME_LIB "/launch.cjs", mode, LAUNCH, sizeof LAUNCH);
    layout_add_link(layout, SANDBOX_ASSETS "/bin/python", "/usr/bin/python3");
    caches_add_to_layout(runtime, policy, layout);
    if (!runtime)
        return 0;

    TRY(toolchains_add_to_layout(policy, layout, error));
    for (size_t i = 0; i < runtime->links.count; i += 2)
        layout_add_link(layout, runtime->links.items[i], runtime->links.items[i + 1]);
    STRV_FOREACH (prefix, &runtime->prefixes) {
        cleanup_free char *resolved = NULL;
        if (installation_is_shown(prefix, policy, layout))
            continue;
        if (installation_check(prefix, &resolved, error) < 0)
            return fail_prefix(error, "cannot show %s to the sandbox", runtime->program ?: prefix);
        TRY(installation_add_to_layout(resolved, prefix, ACTIVATION_OWN, layout, error));
    }
    return 0;
}

void runtime_add_to_env(const Runtime *runtime, const Policy *policy, Strv *env) {
    runtime = runtime ?: &(const Runtime){0};
    cleanup_free char *first = strv_join(&runtime->path, ":");
    env_putf(env, "PATH=%s%s" SANDBOX_HOME "/.local/bin:" SANDBOX_PATH ":%s", first,
             first[0] ? ":" : "", "/usr/local/go/bin:" SANDBOX_ASSETS "/bin");
    for (size_t i = 0; i < COUNT(ENVIRONMENT); i++)
        env_put(env, ENVIRONMENT[i]);
    for (size_t i = 0; i < COUNT(THREAD_COUNTS); i++)
        env_putf(env, "%s=%u", THREAD_COUNTS[i], runtime_threads(policy));
    env_merge(env, &runtime->env);
}

void runtime_keep_python_path(Strv *env, const char *ours) {
    const char *path = env_get(env, "PYTHONPATH");
    if (path && ours && !strstr(path, ours))
        env_putf(env, "PYTHONPATH=%s%s%s", path, path[0] ? ":" : "", ours);
}
