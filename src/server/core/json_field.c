#include "server/core/json_field.h"

#include <inttypes.h>

#include "base/base64.h"

#define VALUES_MAX 100000

static int wrong_type(const char *key, const char *wanted, const json_t *value, Error *error) {
    return fail(error, EINVAL, "\"%s\" must be %s, not %s", key, wanted, json_type_name(value));
}

json_t *json_field_get(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

int json_field_require(const json_t *object, const char *key, Error *error) {
    return json_field_get(object, key) ? 0 : fail(error, EINVAL, "\"%s\" is missing", key);
}

int json_fields_check(const json_t *object, const char *what, const char *const *known,
                      Error *error) {
    if (!json_is_object(object))
        return fail(error, EINVAL, "%s must be a JSON object, not %s", what,
                    json_type_name(object));
    return json_check_keys(object, known, error);
}

int json_field_bool(const json_t *object, const char *key, bool *out, Error *error) {
    const json_t *value = json_field_get(object, key);
    if (value && !json_is_boolean(value))
        return wrong_type(key, "true or false", value, error);
    if (value)
        *out = json_is_true(value);
    return 0;
}

int json_field_number(const json_t *object, const char *key, double min, double max, double *out,
                      Error *error) {
    const json_t *value = json_field_get(object, key);
    if (!value)
        return 0;
    if (!json_is_number(value))
        return wrong_type(key, "a number", value, error);
    if (json_number_value(value) < min || json_number_value(value) > max)
        return fail(error, EINVAL, "\"%s\" must be from %.10g to %.10g", key, min, max);
    *out = json_number_value(value);
    return 0;
}

int json_field_count(const json_t *object, const char *key, uint64_t min, uint64_t max,
                     uint64_t *out, Error *error) {
    double number = -1;
    TRY(json_field_number(object, key, min, max, &number, error));
    if (number >= 0 && number != (double)(uint64_t)number)
        return fail(error, EINVAL, "\"%s\" must be a whole number", key);
    if (number >= 0)
        *out = number;
    return 0;
}

int json_field_string(const json_t *object, const char *key, const char **out, Error *error) {
    const json_t *value = json_field_get(object, key);
    if (!value)
        return 0;
    if (!json_is_string(value))
        return wrong_type(key, "a string", value, error);
    if (!json_c_string(value))
        return fail(error, EINVAL, "\"%s\" must not hold a NUL character", key);
    *out = json_string_value(value);
    return 0;
}

int json_field_object(const json_t *object, const char *key, json_t **out, Error *error) {
    json_t *value = json_field_get(object, key);
    if (value && !json_is_object(value))
        return wrong_type(key, "an object", value, error);
    *out = value ?: *out;
    return 0;
}

int json_field_list(const json_t *object, const char *key, size_t max, json_t **out, Error *error) {
    json_t *value = json_field_get(object, key);
    if (value && !json_is_array(value))
        return wrong_type(key, "a list", value, error);
    if (json_array_size(value) > max)
        return fail(error, EINVAL, "\"%s\" has more than %zu items", key, max);
    *out = value ?: *out;
    return 0;
}

int json_field_strings(const json_t *object, const char *key, Strv *out, Error *error) {
    json_t *list = NULL, *item;
    size_t i;
    TRY(json_field_list(object, key, 10000, &list, error));
    json_array_foreach (list, i, item) {
        if (!json_c_string(item))
            return fail(error, EINVAL, "\"%s\" must be a list of strings without NUL", key);
        strv_add(out, json_string_value(item));
    }
    return 0;
}

int json_field_bytes(const json_t *object, const char *text_key, const char *base64_key, Buf *out,
                     Error *error) {
    const json_t *text = json_field_get(object, text_key);
    const char *encoded = NULL;
    if (base64_key)
        TRY(json_field_string(object, base64_key, &encoded, error));
    if (text && encoded)
        return fail(error, EINVAL, "give \"%s\" or \"%s\", not both", text_key, base64_key);
    if (text && !json_is_string(text))
        return wrong_type(text_key, "a string", text, error);
    if (text)
        buf_add(out, json_string_value(text), json_string_length(text));
    if (encoded && !base64_decode(out, encoded, strlen(encoded)))
        return fail(error, EINVAL, "\"%s\" is not valid base64", base64_key);
    return 0;
}

int parse_client_json(const void *data, size_t size, json_t **out, Error *error) {
    const char *text = data;
    size_t values = 0;
    bool quoted = false;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\\')
            i++;
        else if (text[i] == '"')
            quoted = !quoted;
        else if (!quoted && (text[i] == ',' || text[i] == '[' || text[i] == '{'))
            values++;
    }
    if (values > VALUES_MAX)
        return fail(error, EMSGSIZE, "the JSON has more than %d values", VALUES_MAX);
    return json_parse(data, size, out, error);
}
