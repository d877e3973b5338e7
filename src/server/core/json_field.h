/* Typed members of a JSON object. A member that is absent or null leaves `*out` alone; a wrong one
 * is -EINVAL, with a sentence that names it. Pointers are into the object. */
#pragma once

#include "base/json.h"

/* The member, or NULL for null too. */
json_t *json_field_get(const json_t *object, const char *key);
int json_field_require(const json_t *object, const char *key, Error *error);
/* That `object` is one, and has only keys of the NULL-terminated `known`. */
int json_fields_check(const json_t *object, const char *what, const char *const *known,
                      Error *error);
#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

int json_field_bool(const json_t *object, const char *key, bool *out, Error *error);
int json_field_number(const json_t *object, const char *key, double min, double max, double *out,
                      Error *error);
int json_field_count(const json_t *object, const char *key, uint64_t min, uint64_t max,
                     uint64_t *out, Error *error);
/* A string without NUL. */
int json_field_string(const json_t *object, const char *key, const char **out, Error *error);
int json_field_object(const json_t *object, const char *key, json_t **out, Error *error);
int json_field_list(const json_t *object, const char *key, size_t max, json_t **out, Error *error);

/* These append to `out`. */
int json_field_strings(const json_t *object, const char *key, Strv *out, Error *error);
/* Bytes given either as the string `text_key` or, if that is not NULL, in `base64_key`. */
int json_field_bytes(const json_t *object, const char *text_key, const char *base64_key, Buf *out,
                     Error *error);

/* json_parse() for what a client sent, with a bound on the number of values: each costs far more
 * memory and time than the two bytes that it may take to write. */
int parse_client_json(const void *data, size_t size, json_t **out, Error *error);
