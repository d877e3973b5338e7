#include "pool/settings.h"
#include "policy/fields/isolation.h"
#include "pool/fit.h"

#define SIZE_MAX_ALLOWED 1000
#define PRELOAD_MAX 100
#define PRELOAD_NAME_MAX 200
#define IDLE_TTL_MAX_S 86400

static const char *const KEYS[] = {"language", "preload", "min",        "max", "idle_ttl_s",
                                   "fork",     "policy",  "long_lived", NULL};

void pool_settings_clear(PoolSettings *settings) {
    policy_unref(settings->policy);
    strv_clear(&settings->preload);
    *settings = (PoolSettings){0};
}

bool pool_starts_interpreter(const PoolSettings *settings) {
    const Language *language = settings->language;
    /* R and Java can wait for a cell, but not for a script. */
    bool can_wait =
        language->driver && (settings->long_lived ||
                             (!streq(language->driver, "r") && !streq(language->driver, "java")));
    return can_wait && !language->is_shell && language->recipe.count == 1 &&
           !backend_runs_modules(settings->policy->backend);
}

static int parse_size(const json_t *entry, const char *key, unsigned *out, Error *error) {
    const json_t *value = json_object_get(entry, key);
    if (!value)
        return 0;
    json_int_t size = json_integer_value(value);
    if (!json_is_integer(value) || size < 0 || size > SIZE_MAX_ALLOWED)
        return fail(error, EINVAL, "%s: expected a whole number from 0 to %d", key,
                    SIZE_MAX_ALLOWED);
    *out = (unsigned)size;
    return 0;
}

static int parse_sizes(const json_t *entry, PoolSettings *out, Error *error) {
    TRY(parse_size(entry, "min", &out->min, error));
    TRY(parse_size(entry, "max", &out->max, error));
    if (!json_object_get(entry, "max"))
        out->max = MAX(out->max, out->min);
    if (!json_object_get(entry, "min"))
        out->min = MIN(out->min, out->max);
    if (out->min > out->max || out->max == 0)
        return fail(error, EINVAL, "max must be at least 1, and at least min");
    const json_t *idle = json_object_get(entry, "idle_ttl_s");
    out->idle_ttl_s = idle ? json_number_value(idle) : out->idle_ttl_s;
    if (out->idle_ttl_s < 0.1 || out->idle_ttl_s > IDLE_TTL_MAX_S)
        return fail(error, EINVAL, "idle_ttl_s: expected seconds from 0.1 to %d", IDLE_TTL_MAX_S);
    return 0;
}

static int parse_preload(const json_t *list, PoolSettings *out, Error *error) {
    if (list && (!json_is_array(list) || json_array_size(list) > PRELOAD_MAX))
        return fail(error, EINVAL, "preload: expected a list of at most %d modules", PRELOAD_MAX);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_c_string(json_array_get(list, i));
        if (!name || !name[0] || strlen(name) > PRELOAD_NAME_MAX)
            return fail(error, EINVAL, "preload: item %zu must be the name of a module", i + 1);
        strv_add(&out->preload, name);
    }
    if (out->preload.count > 0 && out->long_lived)
        return fail(error, EINVAL, "preload: a pool of long-lived sandboxes imports nothing");
    if (!list && !out->long_lived && language_is_python(out->language))
        strv_extend(&out->preload, &out->policy->preload);
    if (out->preload.count > 0 && !pool_starts_interpreter(out))
        return fail(error, EINVAL, "preload: a pool for %s starts no interpreter ahead",
                    out->language->name);
    return 0;
}

static int parse_policy(const json_t *changes, Policy *base, const char *dir, PoolSettings *out,
                        Error *error) {
    out->policy = changes ? policy_copy(base) : policy_ref(base);
    if (changes && (policy_apply_json(out->policy, changes, dir, error) < 0 ||
                    policy_finish(out->policy, error) < 0))
        return fail_prefix(error, "policy");
    return 0;
}

int pool_settings_parse(const json_t *entry, const Languages *languages, Policy *base,
                        const char *dir, PoolSettings *out, Error *error) {
    *out = (PoolSettings){.min = 2, .max = 8, .idle_ttl_s = 60};
    if (!json_is_object(entry))
        return fail(error, EINVAL, "expected an object, not %s", json_type_name(entry));
    TRY(json_check_keys(entry, KEYS, error));
    const json_t *language = json_object_get(entry, "language");
    const json_t *fork = json_object_get(entry, "fork");
    if (language && !json_c_string(language))
        return fail(error, EINVAL, "language: expected a string, not %s", json_type_name(language));
    if (fork && !json_is_boolean(fork))
        return fail(error, EINVAL, "fork: expected true or false, not %s", json_type_name(fork));
    out->fork = !json_is_false(fork);
    const json_t *long_lived = json_object_get(entry, "long_lived");
    if (long_lived && !json_is_boolean(long_lived))
        return fail(error, EINVAL, "long_lived: expected true or false, not %s",
                    json_type_name(long_lived));
    out->long_lived = json_is_true(long_lived);
    TRY(language_by_name(languages, json_c_string(language) ?: "python", &out->language, error));
    TRY(parse_policy(json_object_get(entry, "policy"), base, dir, out, error));
    TRY(parse_sizes(entry, out, error));
    return parse_preload(json_object_get(entry, "preload"), out, error);
}
