/* `hide`. Each source of policy adds to the list, so a request can only hide more. */
#include "base/path.h"
#include "policy/field.h"

#define GLOBS_MAX 64
#define GLOB_BYTES_MAX 1024

static int hide_from_flag(const Field *field, Policy *policy, const char *glob, Error *error) {
    if (!glob[0] || strlen(glob) > GLOB_BYTES_MAX)
        return fail(error, EINVAL, "a pattern has 1 to %d bytes", GLOB_BYTES_MAX);
    /* Each of these would match nothing, and leave in sight what was meant. */
    cleanup_free char *normal = path_normalize(glob);
    if (path_has_segment(glob, "..") || streq(normal, ".") || (glob[0] == '~' && glob[1] == '/'))
        return fail(error, EINVAL,
                    "\"%.100s\" names nothing in a mount: give a name, a path from the mount's top "
                    "or an absolute path",
                    glob);
    if (strv_contains(&policy->hide, glob))
        return 0;
    if (policy->hide.count == GLOBS_MAX)
        return fail(error, EINVAL, "there can be at most %d patterns", GLOBS_MAX);
    strv_add(&policy->hide, glob);
    return 0;
}

static int hide_from_json(const Field *field, Policy *policy, const json_t *list, const char *dir,
                          Error *error) {
    if (!json_is_array(list))
        return field_wrong_type(list, "a list", error);
    if (json_array_size(list) > GLOBS_MAX)
        return fail(error, EINVAL, "there can be at most %d patterns", GLOBS_MAX);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *glob;
        if (field_string(json_array_get(list, i), &glob, error) < 0 ||
            hide_from_flag(field, policy, glob, error) < 0)
            return fail_prefix(error, "item %zu", i + 1);
    }
    return 0;
}

static json_t *hide_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_strv(&policy->hide);
}

static json_t *hide_schema(const Field *field) {
    return json_pack("{ss si s{ss}}", "type", "array", "maxItems", GLOBS_MAX, "items", "type",
                     "string");
}

const FieldType HIDE_TYPE = {
    hide_from_json,   hide_from_flag,           hide_to_json, hide_schema, field_copy_strv,
    field_clear_strv, .narrow = field_any_value};
