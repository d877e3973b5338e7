/* `storage`: whether scratch space lives in memory or on the host's disk. */
#include "policy/field.h"

static int storage_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    if (!streq(text, "memory") && !streq(text, "disk"))
        return fail(error, EINVAL, "expected memory or disk, not \"%.100s\"", text);
    policy->on_disk = streq(text, "disk");
    return 0;
}

static int storage_from_json(const Field *field, Policy *policy, const json_t *value,
                             const char *dir, Error *error) {
    const char *text;
    TRY(field_string(value, &text, error));
    return storage_from_flag(field, policy, text, error);
}

static json_t *storage_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_string(policy->on_disk ? "disk" : "memory");
}

static json_t *storage_schema(const Field *field) {
    return field_schema("{\"enum\": [\"memory\", \"disk\"]}");
}

static int storage_narrow(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    if (asked->on_disk && !ceiling->policy->on_disk && !ceiling->max->on_disk)
        return fail_as(error, ERROR_DENIED,
                       "storage on disk is not offered; max.storage would allow it");
    return 0;
}

const FieldType STORAGE_TYPE = {storage_from_json, storage_from_flag, storage_to_json,
                                storage_schema, .narrow = storage_narrow};
