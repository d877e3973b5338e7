/* `preload`: the modules of the saved Python that a run starts from, or null to start cold. */
#include "policy/field.h"

#define MODULES_MAX 100
#define NAME_SIZE_MAX 200

static int add_module(Policy *policy, const char *name, Error *error) {
    if (strlen(name) > NAME_SIZE_MAX || strpbrk(name, " \t\n/,-="))
        return fail(error, EINVAL, "\"%.100s\" is not the name of a module, as `import` takes it",
                    name);
    if (strv_contains(&policy->preload, name))
        return 0;
    if (policy->preload.count == MODULES_MAX)
        return fail(error, EINVAL, "there can be at most %d modules", MODULES_MAX);
    strv_add(&policy->preload, name);
    return 0;
}

static int preload_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    cleanup_strv Strv names = {0};
    policy->warm = true;
    strv_split(&names, text, ", ");
    STRV_FOREACH (name, &names)
        TRY(add_module(policy, name, error));
    return 0;
}

static int preload_from_json(const Field *field, Policy *policy, const json_t *list,
                             const char *dir, Error *error) {
    if (!json_is_array(list) && !json_is_null(list))
        return field_wrong_type(list, "a list or null", error);
    policy->warm = json_is_array(list);
    strv_clear(&policy->preload);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name;
        if (field_string(json_array_get(list, i), &name, error) < 0 ||
            add_module(policy, name, error) < 0)
            return fail_prefix(error, "item %zu", i + 1);
    }
    return 0;
}

static json_t *preload_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return policy->warm ? json_from_strv(&policy->preload) : json_null();
}

static json_t *preload_schema(const Field *field) {
    return json_pack("{s[ss] si s{ss}}", "type", "array", "null", "maxItems", MODULES_MAX, "items",
                     "type", "string");
}

const FieldType PRELOAD_TYPE = {preload_from_json,        preload_from_flag, preload_to_json,
                                preload_schema,           field_copy_strv,   field_clear_strv,
                                .narrow = field_any_value};
