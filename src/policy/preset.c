/* `preset`. Choosing one sets at once each of its keys that has not been given. A key that is given
 * later overwrites that as it would any default, so the order of the two does not matter. */
#include "policy/preset.h"

#include "base/alloc.h"
#include "base/host.h"
#include "policy/field.h"

#define PRESET_MEMORY_MB 4096

typedef struct Default {
    const char *key;
    const char *value;        /* as JSON */
    json_t *(*measure)(void); /* instead, where it depends on the machine */
} Default;

struct Preset {
    const char *name;
    const Default *lists[2]; /* each ends with a zeroed entry */
};

static json_t *share_of_memory(void) {
    return json_integer((json_int_t)MIN(PRESET_MEMORY_MB, host_memory_mb() / 2));
}

static json_t *every_cpu(void) {
    return json_integer(host_cpus());
}

/* Room for builds and test suites. */
static const Default ROOM[] = {
    {"timeout_s", "1800"},
    {"memory_mb", .measure = share_of_memory},
    {"cpus", .measure = every_cpu},
    {"processes", "2048"},
    {"disk_mb", "10240"},
    {"debug", "true"},
    {0},
};
static const Default WORK[] = {
    {"storage", "\"disk\""},
    {"toolchains", "\"caller\""},
    {0},
};
static const Default MACHINE[] = {
    {"storage", "\"disk\""},
    {"writable_root", "true"},
    {"user", "\"root\""},
    {0},
};

static const Preset PRESETS[] = {
    {"work", {ROOM, WORK}},
    {"machine", {ROOM, MACHINE}},
};

/* NULL if `preset`, which may be NULL itself, does not set the field. */
static json_t *value_in(const Preset *preset, const Field *field) {
    for (size_t i = 0; preset && i < COUNT(preset->lists); i++)
        for (const Default *at = preset->lists[i]; at && at->key; at++)
            if (streq(at->key, field->key))
                return at->measure ? at->measure() : json_loads(at->value, JSON_DECODE_ANY, NULL);
    return NULL;
}

static int set_default(const Field *field, Policy *policy, const json_t *value, Error *error) {
    bool timeout_set = policy->timeout_set;
    if (field->type->from_json(field, policy, value, "/", error) < 0)
        return fail_prefix(error, "%s", field->key);
    policy->timeout_set = timeout_set;
    return 0;
}

/* The keys of the preset that it replaces go back to hutch's own defaults. */
static int choose(Policy *policy, const Preset *preset, Error *error) {
    cleanup(policy_unref_p) Policy *plain = policy_new();
    FIELD_FOREACH (field) {
        cleanup_json json_t *before = value_in(policy->preset, field);
        cleanup_json json_t *value = value_in(preset, field);
        if (!value && before)
            value = field->type->to_json(field, plain, POLICY_FULL);
        if (value && !field_is_given(field, policy))
            TRY(set_default(field, policy, value, error));
    }
    policy->preset = preset;
    return 0;
}

/* A key that no request may set is the server's, unless `max` has a preset that sets it too. */
static const Policy *bound_for(const Field *field, Policy *policy, const Ceiling *ceiling) {
    if (!field->type->narrow)
        return field_same_value(field, policy, ceiling->max) ? NULL : ceiling->policy;
    return field->type->narrow(field, policy, ceiling, &(Error){0}) == 0 ? NULL : ceiling->max;
}

static bool is_in_a_preset(const Field *field) {
    for (size_t i = 0; i < COUNT(PRESETS); i++) {
        cleanup_json json_t *value = value_in(&PRESETS[i], field);
        if (value)
            return true;
    }
    return false;
}

void preset_bound(Policy *policy, const Ceiling *ceiling) {
    FIELD_FOREACH (field) {
        if (field_is_given(field, policy) || !is_in_a_preset(field))
            continue;
        const Policy *bound = bound_for(field, policy, ceiling);
        cleanup_json json_t *value = bound ? field->type->to_json(field, bound, POLICY_FULL) : NULL;
        if (value && set_default(field, policy, value, &(Error){0}) < 0)
            abort();
    }
}

static void list_names(Strv *names) {
    for (size_t i = 0; i < COUNT(PRESETS); i++)
        strv_add(names, PRESETS[i].name);
}

static int preset_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    for (size_t i = 0; i < COUNT(PRESETS); i++)
        if (streq(text, PRESETS[i].name))
            return choose(policy, &PRESETS[i], error);
    cleanup_strv Strv names = {0};
    list_names(&names);
    cleanup_free char *all = strv_join(&names, " or ");
    return fail(error, EINVAL, "expected %s, not \"%.100s\"", all, text);
}

static int preset_from_json(const Field *field, Policy *policy, const json_t *value,
                            const char *dir, Error *error) {
    if (json_is_null(value))
        return choose(policy, NULL, error);
    const char *text;
    TRY(field_string(value, &text, error));
    return preset_from_flag(field, policy, text, error);
}

static json_t *preset_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_text(policy->preset ? policy->preset->name : NULL);
}

static json_t *preset_schema(const Field *field) {
    cleanup_strv Strv names = {0};
    list_names(&names);
    json_t *values = json_from_strv(&names);
    json_array_append_new(values, json_null());
    return json_pack("{so}", "enum", values);
}

static int preset_narrow(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    preset_bound(asked, ceiling);
    return 0;
}

const FieldType PRESET_TYPE = {preset_from_json, preset_from_flag, preset_to_json, preset_schema,
                               .narrow = preset_narrow};
