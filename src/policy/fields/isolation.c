/* What stands around the code: level, image, backend, and the programs that a backend runs. */
#include "policy/fields/isolation.h"

#include "base/alloc.h"
#include "base/text.h"
#include "policy/field.h"

#define NAME_BYTES_MAX 200
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* Null unsets each of these fields. */
static int optional_from_json(const Field *field, Policy *policy, const json_t *value,
                              const char *dir, Error *error) {
    const char *text = NULL;
    if (!json_is_null(value))
        TRY(field_string(value, &text, error));
    return field->type->from_flag(field, policy, text, error);
}

static int set_string(const Field *field, Policy *policy, const char *text) {
    field_clear_string(field, policy);
    *(char **)field_at(field, policy) = xstrdup(text);
    return 0;
}

static json_t *optional_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_text(*(char **)field_at(field, policy));
}

static json_t *optional_schema(const Field *field) {
    return json_pack("{s[ss] si}", "type", "string", "null", "maxLength", NAME_BYTES_MAX);
}

/* level */

static const char *const LEVEL_NAMES[] = {NULL, "low", "medium", "high", "critical"};

const char *level_name(Level level) {
    return LEVEL_NAMES[level];
}

static int level_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    for (Level level = LEVEL_LOW; text && level <= LEVEL_CRITICAL; level++)
        if (streq(text, LEVEL_NAMES[level])) {
            policy->level = level;
            return 0;
        }
    if (text)
        return fail(error, EINVAL, "expected low, medium, high or critical, not \"%.100s\"", text);
    policy->level = LEVEL_NONE;
    return 0;
}

static json_t *level_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_text(level_name(policy->level));
}

static json_t *level_schema(const Field *field) {
    return field_schema("{\"enum\": [\"low\", \"medium\", \"high\", \"critical\", null]}");
}

/* A request must not lower the operator's level by sending null, so null means that level. */
static int level_narrow(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    Level given = ceiling->policy->level;
    if (asked->level == LEVEL_NONE)
        asked->level = given;
    if (asked->level < given)
        return fail_as(error, ERROR_DENIED,
                       "level cannot be lowered to %s; the server's policy.level is %s",
                       level_name(asked->level), level_name(given));
    return 0;
}

static int level_finish(const Field *field, Policy *policy, Error *error) {
    policy->network.leases_only = policy->level >= LEVEL_CRITICAL;
    return 0;
}

const FieldType LEVEL_TYPE = {optional_from_json, level_from_flag,        level_to_json,
                              level_schema,       .finish = level_finish, .narrow = level_narrow};

/* image */

int image_check_name(const char *name, Error *error) {
    size_t size = strlen(name);
    if (size > NAME_BYTES_MAX || strspn(name, ALPHANUMERIC) == 0 ||
        strspn(name, ALPHANUMERIC "._-:/@") != size)
        return fail(error, EINVAL,
                    "\"%.80s\" is no image name: one starts with a letter or digit, goes on with "
                    "those and . _ - : / @, and has at most %d characters",
                    name, NAME_BYTES_MAX);
    return 0;
}

static int image_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    if (text)
        TRY(image_check_name(text, error));
    return set_string(field, policy, text);
}

bool image_is_offered(const Strv *offered, const char *name) {
    return strv_contains(offered, name) || strv_contains(offered, "*") ||
           (text_after(name, BUILT_IMAGE_PREFIX) && strv_contains(offered, BUILT_IMAGE_PREFIX "*"));
}

/* Null means the operator's image, or a request could get the host's own /usr instead. */
static int image_narrow(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    const char *given = ceiling->policy->image;
    if (!asked->image)
        return set_string(field, asked, given);
    if ((given && streq(asked->image, given)) || image_is_offered(&ceiling->images, asked->image))
        return 0;
    return fail_as(error, ERROR_DENIED, "image \"%s\" is not offered; max.images would allow it",
                   asked->image);
}

const FieldType IMAGE_TYPE = {optional_from_json,    image_from_flag,   optional_to_json,
                              optional_schema,       field_copy_string, field_clear_string,
                              .narrow = image_narrow};

/* container.engine and container.runtime. Both choose a program that the host runs, so no request
 * may set them. */

static int engine_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    if (text && !streq(text, "docker") && !streq(text, "podman"))
        return fail(error, EINVAL, "expected docker or podman, not \"%.100s\"", text);
    return set_string(field, policy, text);
}

static json_t *engine_schema(const Field *field) {
    return field_schema("{\"enum\": [\"docker\", \"podman\", null]}");
}

static int runtime_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    if (text && (strlen(text) > NAME_BYTES_MAX || strspn(text, ALPHANUMERIC) == 0 ||
                 text[strspn(text, ALPHANUMERIC "._-")]))
        return fail(error, EINVAL,
                    "expected the name that the engine has for it, such as runsc, not \"%.100s\"",
                    text);
    return set_string(field, policy, text);
}

const FieldType CONTAINER_ENGINE_TYPE = {optional_from_json, engine_from_flag,  optional_to_json,
                                         engine_schema,      field_copy_string, field_clear_string};
const FieldType CONTAINER_RUNTIME_TYPE = {optional_from_json, runtime_from_flag,
                                          optional_to_json,   optional_schema,
                                          field_copy_string,  field_clear_string};

/* vm_monitor, which no request may set either */

static int monitor_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    if (text && !streq(text, "qemu") && !streq(text, "firecracker"))
        return fail(error, EINVAL, "expected qemu or firecracker, not \"%.100s\"", text);
    return set_string(field, policy, text);
}

static json_t *monitor_schema(const Field *field) {
    return field_schema("{\"enum\": [\"qemu\", \"firecracker\", null]}");
}

const FieldType VM_MONITOR_TYPE = {optional_from_json, monitor_from_flag, optional_to_json,
                                   monitor_schema,     field_copy_string, field_clear_string};

/* backend */

typedef struct BackendName {
    const char *name;
    bool runs_modules, live_mounts;
} BackendName;

static const BackendName NAMES[] = {
    {"native", .live_mounts = true}, {"gvisor"}, {"docker"}, {"microvm"},
    {"wasm", .runs_modules = true},
};

/* NULL is accepted. */
static const BackendName *find(const char *name) {
    for (size_t i = 0; name && i < COUNT(NAMES); i++)
        if (streq(NAMES[i].name, name))
            return &NAMES[i];
    return NULL;
}

static void list_names(Strv *out) {
    for (size_t i = 0; i < COUNT(NAMES); i++)
        strv_add(out, NAMES[i].name);
}

bool backend_runs_modules(const char *name) {
    const BackendName *backend = find(name);
    return backend && backend->runs_modules;
}

bool policy_has_live_mounts(const Policy *policy) {
    /* A level may pick any backend. */
    const BackendName *backend = find(policy->backend ?: policy->level ? NULL : DEFAULT_BACKEND);
    return backend && backend->live_mounts;
}

static int backend_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    cleanup_strv Strv names = {0};
    list_names(&names);
    if (text && !strv_contains(&names, text)) {
        const char *nearest = text_nearest(text, &names);
        if (nearest)
            return fail(error, EINVAL, "unknown backend \"%.100s\"; did you mean \"%s\"?", text,
                        nearest);
        cleanup_free char *all = strv_join(&names, ", ");
        return fail(error, EINVAL, "unknown backend \"%.100s\"; the backends are %s", text, all);
    }
    free(policy->backend);
    policy->backend = xstrdup(text);
    return 0;
}

static json_t *backend_schema(const Field *field) {
    cleanup_strv Strv names = {0};
    list_names(&names);
    json_t *values = json_from_strv(&names);
    json_array_append_new(values, json_null());
    return json_pack("{so}", "enum", values);
}

static int backend_narrow(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    const char *given = ceiling->policy->backend;
    /* Null means the operator's backend, or a request could get the weaker default instead. */
    if (!asked->backend) {
        asked->backend = xstrdup(given);
        return 0;
    }
    if (streq(asked->backend, given ?: DEFAULT_BACKEND) ||
        strv_contains(&ceiling->backends, asked->backend) || strv_contains(&ceiling->backends, "*"))
        return 0;
    return fail_as(error, ERROR_DENIED,
                   "backend \"%s\" is not offered; max.backends would allow it", asked->backend);
}

const FieldType BACKEND_TYPE = {optional_from_json,      backend_from_flag, optional_to_json,
                                backend_schema,          field_copy_string, field_clear_string,
                                .narrow = backend_narrow};
