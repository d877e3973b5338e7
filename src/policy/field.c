/* What the types of fields share, and finding dotted keys in nested objects. */
#include "policy/field.h"

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

static uint64_t bit_of(const Field *field) {
    return UINT64_C(1) << (field - POLICY_FIELDS);
}

bool field_is_given(const Field *field, const Policy *policy) {
    return policy->given & bit_of(field);
}

void field_mark_given(const Field *field, Policy *policy) {
    policy->given |= bit_of(field);
}

bool field_same_value(const Field *field, const Policy *a, const Policy *b) {
    cleanup_json json_t *first = field->type->to_json(field, a, POLICY_FULL);
    cleanup_json json_t *second = field->type->to_json(field, b, POLICY_FULL);
    return json_equal(first, second);
}

const json_t *field_find(const Field *field, const json_t *object) {
    const char *key = field->key;
    for (const char *dot; (dot = strchr(key, '.')); key = dot + 1)
        object = json_object_getn(object, key, (size_t)(dot - key));
    return json_object_get(object, key);
}

/* Users reach for a flag's name, or leave out the object that a key sits in. */
static const char *key_meant_by(const char *word) {
    FIELD_FOREACH (field) {
        const char *dot = strrchr(field->key, '.');
        if ((field->flag && streq(word, field->flag)) || streq(word, field->key) ||
            (dot && streq(word, dot + 1)))
            return field->key;
    }
    return NULL;
}

static int refuse_key(const char *prefix, const char *key, const Strv *known, Error *error) {
    const char *meant = key_meant_by(key), *dot = meant ? strchr(meant, '.') : NULL;
    const char *nearest = meant ? meant : text_nearest(key, known);
    if (dot)
        return fail(error, EINVAL, "unknown key \"%s%.100s\"; did you mean \"%s\" within \"%.*s\"?",
                    prefix, key, dot + 1, (int)(dot - meant), meant);
    if (nearest)
        return fail(error, EINVAL, "unknown key \"%s%.100s\"; did you mean \"%s%s\"?", prefix, key,
                    meant ? "" : prefix, nearest);
    cleanup_free char *all = strv_join(known, ", ");
    return fail(error, EINVAL, "unknown key \"%s%.100s\"; the keys are %s", prefix, key, all);
}

static int check_keys_under(const char *prefix, const json_t *object, Error *error) {
    cleanup_strv Strv known = {0}, groups = {0};
    FIELD_FOREACH (field) {
        const char *rest = text_after(field->key, prefix);
        cleanup_free char *name = rest ? xmemdup(rest, strcspn(rest, ".")) : NULL;
        if (!name || strv_contains(&known, name))
            continue;
        if (strchr(rest, '.'))
            strv_add(&groups, name);
        strv_take(&known, TAKE(name));
    }

    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        /* Editors find the schema through this key. */
        if (!prefix[0] && streq(key, "$schema"))
            continue;
        if (!strv_contains(&known, key))
            return refuse_key(prefix, key, &known, error);
        if (!strv_contains(&groups, key))
            continue;
        if (!json_is_object(value))
            return fail(error, EINVAL, "%s%s: expected an object, not %s", prefix, key,
                        json_type_name(value));
        cleanup_free char *deeper = xasprintf("%s%s.", prefix, key);
        TRY(check_keys_under(deeper, value, error));
    }
    return 0;
}

int fields_check_keys(const json_t *object, Error *error) {
    if (!json_is_object(object))
        return fail(error, EINVAL, "a policy is a JSON object, not %s", json_type_name(object));
    return check_keys_under("", object, error);
}

int field_wrong_type(const json_t *value, const char *wanted, Error *error) {
    return fail(error, EINVAL, "expected %s, not %s", wanted, json_type_name(value));
}

int field_string(const json_t *value, const char **out, Error *error) {
    *out = json_c_string(value);
    if (!json_is_string(value))
        return fail(error, EINVAL, "expected a string, not %s", json_type_name(value));
    if (!*out || !**out)
        return fail(error, EINVAL, "the string %s", *out ? "is empty" : "holds a NUL");
    return 0;
}

json_t *field_schema(const char *text) {
    json_t *schema = json_loads(text, 0, NULL);
    if (!schema)
        abort();
    return schema;
}

void field_copy_string(const Field *field, Policy *to, const Policy *from) {
    *(char **)field_at(field, to) = xstrdup(*(char **)field_at(field, from));
}

void field_clear_string(const Field *field, Policy *policy) {
    char **string = field_at(field, policy);
    free(TAKE(*string));
}

void field_copy_strv(const Field *field, Policy *to, const Policy *from) {
    *(Strv *)field_at(field, to) = (Strv){0};
    strv_extend(field_at(field, to), field_at(field, from));
}

void field_clear_strv(const Field *field, Policy *policy) {
    strv_clear(field_at(field, policy));
}

int field_any_value(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    return 0;
}
