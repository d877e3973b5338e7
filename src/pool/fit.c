#include "pool/fit.h"

#include "base/alloc.h"
#include "base/text.h"
#include "policy/field.h"
#include "policy/narrow.h"
#include "run/code.h"

/* The starts of names that the loader, libc or an interpreter reads before any code runs. */
static const char *const READ_AT_START[] = {
    "LD_",  "GLIBC_", "MALLOC_", "LANG", "LC_",  "LOCPATH", "GCONV_",   "TZ",   "HOME",   "PATH",
    "TERM", "PYTHON", "_PYTHON", "MPL",  "NODE", "UV_",     "OPENSSL_", "SSL_", "HUTCH_", "ICU_",
};

const char *pool_obstacle(const PoolSettings *settings) {
    const Policy *policy = settings->policy;
    if (policy->writable_root)
        return "a writable root is made for each run";
    if (policy->project)
        return "each run has its own changes to the project";
    /* Such a mount's .git is protected as it was when the sandbox was made. */
    for (size_t i = 0; i < policy->mount_count; i++)
        if (policy->mounts[i].writable)
            return "a writable mount must be inspected at the start of each run";
    if (policy->hide.count > 0)
        return "the files to hide must be looked for at the start of each run";
    return NULL;
}

static bool same_list(const Strv *a, const Strv *b) {
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (!streq(a->items[i], b->items[i]))
            return false;
    return a->count == b->count;
}

static bool same_runtime(const Runtime *a, const Runtime *b) {
    return a->language == b->language && streq(a->program, b->program) &&
           same_list(&a->prefixes, &b->prefixes) && same_list(&a->links, &b->links) &&
           same_list(&a->path, &b->path) && same_list(&a->env, &b->env);
}

/* A run's variables are laid over its sandbox's, so none of those can be taken away. */
static bool sets_every_name(const Strv *env, const Strv *names) {
    STRV_FOREACH (assignment, names) {
        cleanup_free char *name = xmemdup(assignment, strcspn(assignment, "="));
        if (!env_get(env, name))
            return false;
    }
    return true;
}

bool variable_is_read_early(const char *assignment, const Strv *preload) {
    /* There is no knowing which variables a preloaded module has read. */
    bool early = preload->count > 0;
    for (size_t i = 0; i < COUNT(READ_AT_START); i++)
        early |= text_after(assignment, READ_AT_START[i]) != NULL;
    return early;
}

bool language_is_python(const Language *language) {
    return language->driver && streq(language->driver, "python") && language->recipe.count == 1;
}

static bool fits_interpreter(const PoolSettings *settings, const RunRequest *request) {
    const Strv *unknown = settings->follows_imports ? &(const Strv){0} : &settings->preload;
    STRV_FOREACH (assignment, &request->policy->env)
        if (!strv_contains(&settings->policy->env, assignment) &&
            variable_is_read_early(assignment, unknown))
            return false;
    return !request->terminal.wanted && streq(request->policy->cwd, settings->policy->cwd) &&
           code_has_usual_place(request, settings->policy);
}

bool pool_fits(const PoolSettings *settings, const Runtime *runtime, const Run *run) {
    const RunRequest *request = &run->request;
    const Strv *env = &request->policy->env;
    /* The command policy looks for its names on the PATH that the sandbox was made with. */
    bool same_path =
        streq(env_get(env, "PATH") ?: "", env_get(&settings->policy->env, "PATH") ?: "");
    return !settings->long_lived && request->packages.count == 0 &&
           same_runtime(runtime, &run->runtime) && same_path &&
           policy_same_sandbox(settings->policy, request->policy) &&
           sets_every_name(env, &settings->policy->env) &&
           (!pool_starts_interpreter(settings) || fits_interpreter(settings, request));
}

bool pool_fits_long_lived(const PoolSettings *settings, const Policy *policy,
                          bool network_changes) {
    bool fits = settings->long_lived && settings->network_changes == network_changes &&
                settings->policy->output_bytes_set == policy->output_bytes_set;
    FIELD_FOREACH (field)
        fits = fits &&
               (settings->policy == policy || field_same_value(field, settings->policy, policy));
    return fits;
}
