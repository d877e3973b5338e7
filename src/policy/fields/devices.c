/* `devices`: names in the Container Device Interface, which run/plan/cdi.h looks up. A device puts
 * its driver within the code's reach, so no request may hold the key. */
#include "policy/field.h"

#define DEVICES_MAX 64
#define NAME_BYTES_MAX 256
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

/* [VENDOR/]CLASS=NAME */
static bool is_device_name(const char *text) {
    size_t size = strspn(text, WORD);
    if (size > 0 && text[size] == '/')
        size = strspn(text += size + 1, WORD);
    if (size == 0 || text[size] != '=')
        return false;
    size = strspn(text += size + 1, WORD ":");
    return size > 0 && !text[size];
}

static int devices_from_flag(const Field *field, Policy *policy, const char *name, Error *error) {
    if (strlen(name) > NAME_BYTES_MAX || !is_device_name(name))
        return fail(error, EINVAL,
                    "expected a CDI name of at most %d bytes, such as nvidia.com/gpu=0, not "
                    "\"%.100s\"",
                    NAME_BYTES_MAX, name);
    if (strv_contains(&policy->devices, name))
        return 0;
    if (policy->devices.count == DEVICES_MAX)
        return fail(error, EINVAL, "there can be at most %d devices", DEVICES_MAX);
    strv_add(&policy->devices, name);
    return 0;
}

static int devices_from_json(const Field *field, Policy *policy, const json_t *list,
                             const char *dir, Error *error) {
    if (!json_is_array(list))
        return field_wrong_type(list, "a list", error);
    strv_clear(&policy->devices);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name;
        TRY(field_string(json_array_get(list, i), &name, error));
        TRY(devices_from_flag(field, policy, name, error));
    }
    return 0;
}

static json_t *devices_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_strv(&policy->devices);
}

static json_t *devices_schema(const Field *field) {
    return json_pack("{ss si s{ss si}}", "type", "array", "maxItems", DEVICES_MAX, "items", "type",
                     "string", "maxLength", NAME_BYTES_MAX);
}

const FieldType DEVICES_TYPE = {devices_from_json, devices_from_flag, devices_to_json,
                                devices_schema,    field_copy_strv,   field_clear_strv};
