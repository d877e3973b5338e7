/* How the code is started: env, cwd and workspace_exec. */
#include <ctype.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/field.h"
#include "wire/places.h"

#define ENV_COUNT_MAX 512
#define ENV_NAME_MAX 256
/* The kernel's bound on one string of an environment, with its NUL, is the bound on them all. */
#define ENV_BYTES_MAX (128 * 1024)

/* env. Values may be secret, so no message repeats one. */

static int set_variable(Policy *policy, const char *name, const char *value, Error *error) {
    size_t size = strlen(name);
    if (size == 0 || size > ENV_NAME_MAX)
        return fail(error, EINVAL, "a variable's name has 1 to %d characters", ENV_NAME_MAX);
    for (size_t i = 0; i < size; i++)
        if (!isgraph((uint8_t)name[i]) || name[i] == '=')
            return fail(error, EINVAL, "\"%.*s\" cannot begin a variable's name", (int)i + 1, name);
    env_putf(&policy->env, "%s=%s", name, value);

    size_t total = 0;
    STRV_FOREACH (assignment, &policy->env)
        total += strlen(assignment) + 1;
    if (policy->env.count > ENV_COUNT_MAX || total > ENV_BYTES_MAX)
        return fail(error, EINVAL, "at most %d variables of %d bytes in all can be set",
                    ENV_COUNT_MAX, ENV_BYTES_MAX);
    return 0;
}

static int env_from_json(const Field *field, Policy *policy, const json_t *object, const char *dir,
                         Error *error) {
    if (!json_is_object(object))
        return field_wrong_type(object, "an object of names and values", error);
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value) {
        const char *text = json_c_string(value);
        if (!text)
            return fail(error, EINVAL, "%.100s: expected a string, not %s", name,
                        json_is_string(value) ? "one that holds a NUL" : json_type_name(value));
        TRY(set_variable(policy, name, text, error));
    }
    return 0;
}

static int env_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    const char *equals = strchr(text, '=');
    if (!equals)
        return fail(error, EINVAL,
                    "expected NAME=VALUE; to pass on a variable of yours, write NAME=\"$NAME\"");
    cleanup_free char *name = xmemdup(text, (size_t)(equals - text));
    return set_variable(policy, name, equals + 1, error);
}

static json_t *env_to_json(const Field *field, const Policy *policy, PolicyView view) {
    json_t *object = json_object();
    STRV_FOREACH (assignment, &policy->env) {
        size_t size = strcspn(assignment, "=");
        const char *value = view == POLICY_REDACTED ? "[redacted]" : assignment + size + 1;
        json_object_setn_new(object, assignment, size, json_from_text(value));
    }
    return object;
}

static json_t *env_schema(const Field *field) {
    return json_pack("{ss si s{ss}}", "type", "object", "maxProperties", ENV_COUNT_MAX,
                     "additionalProperties", "type", "string");
}

const FieldType ENV_TYPE = {env_from_json,
                            env_from_flag,
                            env_to_json,
                            env_schema,
                            field_copy_strv,
                            field_clear_strv,
                            .narrow = field_any_value};

/* cwd */

static int cwd_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    cleanup_free char *joined = path_join(SANDBOX_WORKSPACE, text);
    if (!text[0] || strlen(joined) >= PATH_MAX)
        return fail(error, EINVAL, "expected a path of 1 to %d bytes", PATH_MAX - 1);
    free(policy->cwd);
    policy->cwd = path_normalize(joined);
    policy->cwd_is_relative = text[0] != '/';
    return 0;
}

static int string_from_json(const Field *field, Policy *policy, const json_t *value,
                            const char *dir, Error *error) {
    const char *text;
    TRY(field_string(value, &text, error));
    return field->type->from_flag(field, policy, text, error);
}

static json_t *string_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_text(*(char **)field_at(field, policy));
}

static json_t *cwd_schema(const Field *field) {
    return json_pack("{ss si}", "type", "string", "minLength", 1);
}

const FieldType CWD_TYPE = {
    string_from_json,  cwd_from_flag,      string_to_json,           cwd_schema,
    field_copy_string, field_clear_string, .narrow = field_any_value};

/* A permission that is on, off, or left to hutch. */

static int choice_from_json(const Field *field, Policy *policy, const json_t *value,
                            const char *dir, Error *error) {
    if (!json_is_boolean(value) && !json_is_null(value))
        return field_wrong_type(value, "true, false or null", error);
    Choice given = json_is_true(value) ? CHOICE_ON : CHOICE_OFF;
    *(Choice *)field_at(field, policy) = json_is_null(value) ? CHOICE_UNSET : given;
    return 0;
}

static int choice_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    return choice_from_json(field, policy, json_boolean(streq(text, "true")), NULL, error);
}

static Choice get_choice(const Field *field, const Policy *policy) {
    return *(const Choice *)field_at(field, policy);
}

static json_t *choice_to_json(const Field *field, const Policy *policy, PolicyView view) {
    Choice choice = get_choice(field, policy);
    return choice == CHOICE_UNSET ? json_null() : json_boolean(choice == CHOICE_ON);
}

static json_t *choice_schema(const Field *field) {
    return json_pack("{s[ss]}", "type", "boolean", "null");
}

static int choice_narrow(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    if (get_choice(field, ceiling->max) == CHOICE_OFF && get_choice(field, asked) != CHOICE_OFF)
        return fail_as(error, ERROR_DENIED, "%s must be false; max.%s would allow more", field->key,
                       field->key);
    return 0;
}

const FieldType CHOICE_TYPE = {choice_from_json, choice_from_flag, choice_to_json, choice_schema,
                               .narrow = choice_narrow};
const FieldType OPERATOR_CHOICE_TYPE = {choice_from_json, choice_from_flag, choice_to_json,
                                        choice_schema};

/* A request may have a permission only if `max` does, and may set a switch either way. */

static bool is_permitted(const Field *field, const Policy *policy) {
    return *(const bool *)field_at(field, policy);
}

static int permission_from_json(const Field *field, Policy *policy, const json_t *value,
                                const char *dir, Error *error) {
    if (!json_is_boolean(value))
        return field_wrong_type(value, "true or false", error);
    *(bool *)field_at(field, policy) = json_is_true(value);
    return 0;
}

static int permission_from_flag(const Field *field, Policy *policy, const char *text,
                                Error *error) {
    return permission_from_json(field, policy, json_boolean(streq(text, "true")), NULL, error);
}

static json_t *permission_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_boolean(is_permitted(field, policy));
}

static json_t *permission_schema(const Field *field) {
    return json_pack("{ss}", "type", "boolean");
}

static int permission_narrow(const Field *field, Policy *asked, const Ceiling *ceiling,
                             Error *error) {
    if (is_permitted(field, asked) && !is_permitted(field, ceiling->max))
        return fail_as(error, ERROR_DENIED, "%s must be false; max.%s would allow it", field->key,
                       field->key);
    return 0;
}

const FieldType PERMISSION_TYPE = {permission_from_json, permission_from_flag, permission_to_json,
                                   permission_schema, .narrow = permission_narrow};
const FieldType SWITCH_TYPE = {permission_from_json, permission_from_flag, permission_to_json,
                               permission_schema, .narrow = field_any_value};
