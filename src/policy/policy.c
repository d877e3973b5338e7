/* A policy as a whole. Each operation is a walk over the table of fields. */
#include "policy/policy.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "policy/field.h"
#include "wire/places.h"

#define POLICY_FILE_MAX MIB

Policy *policy_new(void) {
    Policy *policy = NEW(Policy);
    *policy = (Policy){
        .references = 1,
        .timeout_s = 30,
        .fair_timeout = true,
        .memory_mb = 512,
        .cpus = 1,
        .processes = 128,
        .disk_mb = 256,
        .open_files = 1024,
        .output_bytes = 1000000,
        .network = {.connections = 128, .requests = 100000, .transfer_mb = 10240},
        .package_cache_mb = 32768,
        .cwd = xstrdup(SANDBOX_WORKSPACE),
    };
    return policy;
}

Policy *policy_copy(const Policy *policy) {
    Policy *copy = NEW(Policy);
    *copy = *policy;
    copy->references = 1;
    FIELD_FOREACH (field)
        if (field->type->copy)
            field->type->copy(field, copy, policy);
    return copy;
}

Policy *policy_ref(Policy *policy) {
    policy->references++;
    return policy;
}

void policy_unref(Policy *policy) {
    if (!policy || --policy->references > 0)
        return;
    FIELD_FOREACH (field)
        if (field->type->clear)
            field->type->clear(field, policy);
    free(policy);
}

bool policy_gives(const Policy *policy, const char *key) {
    FIELD_FOREACH (field)
        if (streq(field->key, key))
            return field_is_given(field, policy);
    return false;
}

int policy_apply_json(Policy *policy, const json_t *object, const char *dir, Error *error) {
    TRY(fields_check_keys(object, error));
    FIELD_FOREACH (field) {
        const json_t *value = field_find(field, object);
        if (!value)
            continue;
        if (field->type->from_json(field, policy, value, dir, error) < 0)
            return fail_prefix(error, "%s", field->key);
        field_mark_given(field, policy);
    }
    return 0;
}

int policy_apply_file(Policy *policy, const char *path, Error *error) {
    cleanup_json json_t *object = NULL;
    TRY(json_parse_file(path, POLICY_FILE_MAX, &object, error));
    /* A pipe, as in --policy <(...), has no folder of its own. */
    struct stat status;
    bool is_file = stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                   !path_within(path, "/dev/fd") && !streq(path, "/dev/stdin");
    cleanup_free char *dir = is_file ? path_dirname(path) : NULL;
    if (policy_apply_json(policy, object, dir, error) < 0)
        return fail_prefix(error, "%s", path);
    return 0;
}

int policy_finish(Policy *policy, Error *error) {
    FIELD_FOREACH (field)
        if (field->type->finish)
            TRY(field->type->finish(field, policy, error));
    return 0;
}

/* Sets a dotted key. `enter` gives the object that holds a group's members. */
static void set_nested(json_t *object, const char *key, json_t *value,
                       json_t *(*enter)(json_t *parent, const char *name)) {
    for (const char *dot; (dot = strchr(key, '.')); key = dot + 1) {
        cleanup_free char *name = xmemdup(key, (size_t)(dot - key));
        object = enter(object, name);
    }
    json_object_set_new(object, key, value);
}

static json_t *enter_object(json_t *parent, const char *name) {
    if (!json_object_get(parent, name))
        json_object_set_new(parent, name, json_object());
    return json_object_get(parent, name);
}

json_t *policy_to_json(const Policy *policy, PolicyView view) {
    json_t *object = json_object();
    FIELD_FOREACH (field)
        set_nested(object, field->key, field->type->to_json(field, policy, view), enter_object);
    return object;
}

static json_t *closed_object_schema(void) {
    return json_pack("{ss sb s{}}", "type", "object", "additionalProperties", false, "properties");
}

static json_t *enter_schema(json_t *properties, const char *name) {
    if (!json_object_get(properties, name))
        json_object_set_new(properties, name, closed_object_schema());
    return json_object_get(json_object_get(properties, name), "properties");
}

json_t *policy_schema(bool for_request) {
    cleanup(policy_unref_p) Policy *defaults = policy_new();
    json_t *schema = closed_object_schema(), *properties = json_object_get(schema, "properties");
    FIELD_FOREACH (field) {
        if (for_request && !field->type->narrow)
            continue;
        json_t *property = field->type->schema(field);
        json_object_set_new(property, "description", json_string(field->help));
        /* A request's defaults are the server's own. */
        if (!for_request)
            json_object_set_new(property, "default",
                                field->type->to_json(field, defaults, POLICY_FULL));
        set_nested(properties, field->key, property, enter_schema);
    }
    if (!for_request) {
        json_object_set_new(properties, "$schema", json_pack("{ss}", "type", "string"));
        json_object_set_new(schema, "$schema",
                            json_string("https://json-schema.org/draft/2020-12/schema"));
        json_object_set_new(schema, "title", json_string("hutch policy"));
    }
    return schema;
}
