/* The one table of policy fields. It drives JSON, flags, --help, copying, the JSON Schema and what
 * a request may ask for. A new field is a member of Policy, a FieldType and a row in
 * fields/table.c. */
#pragma once

#include "policy/policy.h"

typedef struct Field Field;

/* Callers put the key or flag before a parser's message, so it need only say what is wrong. */
typedef struct FieldType {
    /* Replaces the value. Paths are relative to `dir`: see user_path(). */
    int (*from_json)(const Field *field, Policy *policy, const json_t *value, const char *dir,
                     Error *error);
    /* Replaces a single value, or adds to a list. A switch gets "true" or "false". */
    int (*from_flag)(const Field *field, Policy *policy, const char *text, Error *error);
    /* What `from_json` would read as the same value. */
    json_t *(*to_json)(const Field *field, const Policy *policy, PolicyView view);
    /* The JSON Schema of the value, less its description and default. */
    json_t *(*schema)(const Field *field);

    /* The rest may be NULL. */

    /* `to` begins as a bitwise copy of `from`: give it its own copy of what `clear` frees. */
    void (*copy)(const Field *field, Policy *to, const Policy *from);
    void (*clear)(const Field *field, Policy *policy);
    /* For what depends on other fields: runs once all are in, perhaps more than once. */
    int (*finish)(const Field *field, Policy *policy, Error *error);
    /* Runs if a request set this key, once all of its keys are in `asked`. Fails with ERROR_DENIED
     * and a whole sentence if the ceiling does not allow the value. Where this is NULL no request
     * may hold the key, and its value is never parsed. */
    int (*narrow)(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error);
} FieldType;

struct Field {
    const char *key;   /* "a.b" is the member b of the object a */
    const char *flag;  /* without dashes, or NULL */
    const char *value; /* what --help calls it; NULL for a switch, which also has --no-FLAG */
    const char *help;
    const FieldType *type;
    bool per_call; /* may differ between the runs of one sandbox */
    /* For types that serve several fields. */
    size_t offset;
    double min, max;
};

/* Ends with a zeroed entry. */
extern const Field POLICY_FIELDS[];

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FIELD_FOREACH(field) for (const Field *field = POLICY_FIELDS; (field)->key; (field)++)

/* The member of `policy` at the field's offset. */
static inline void *field_at(const Field *field, const Policy *policy) {
    return (char *)policy + field->offset;
}

/* Whether a file, flag or request has set it, so that no preset may. */
bool field_is_given(const Field *field, const Policy *policy);
void field_mark_given(const Field *field, Policy *policy);
bool field_same_value(const Field *field, const Policy *a, const Policy *b);

/* Refuses anything but an object whose keys, at every depth, are those of fields. */
int fields_check_keys(const json_t *object, Error *error);
/* The field's value in a policy object, or NULL. */
const json_t *field_find(const Field *field, const json_t *object);

/* Fails with "expected WANTED, not a list" or the like. */
int field_wrong_type(const json_t *value, const char *wanted, Error *error);
/* A string that is not empty and holds no NUL. */
int field_string(const json_t *value, const char **out, Error *error);
/* A schema from JSON text that is known to be good. */
json_t *field_schema(const char *text);
/* `copy` and `clear` for a string or a Strv at the field's offset. */
void field_copy_string(const Field *field, Policy *to, const Policy *from);
void field_clear_string(const Field *field, Policy *policy);
void field_copy_strv(const Field *field, Policy *to, const Policy *from);
void field_clear_strv(const Field *field, Policy *policy);
/* `narrow` for a field that a request may set to anything. */
int field_any_value(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error);

extern const FieldType TIMEOUT_TYPE, SECONDS_TYPE, MEBIBYTES_TYPE, OPERATOR_MEBIBYTES_TYPE,
    COUNT_TYPE, CPUS_TYPE, OUTPUT_TYPE;
extern const FieldType ENV_TYPE, CWD_TYPE, CHOICE_TYPE, OPERATOR_CHOICE_TYPE, BACKEND_TYPE,
    MOUNTS_TYPE, TOOLCHAINS_TYPE;
extern const FieldType STORAGE_TYPE, PROJECT_TYPE, PUBLISH_TYPE, PRELOAD_TYPE;
extern const FieldType LEVEL_TYPE, IMAGE_TYPE, USER_TYPE, CONTAINER_ENGINE_TYPE,
    CONTAINER_RUNTIME_TYPE, VM_MONITOR_TYPE, DEVICES_TYPE;
extern const FieldType COMMANDS_TYPE, DENY_PATTERNS_TYPE, SECCOMP_TYPE, PRESET_TYPE,
    PERMISSION_TYPE, SWITCH_TYPE, HIDE_TYPE;
