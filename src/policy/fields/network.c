/* The fields under `network`, `credentials` and `index`. They share one Network, which the field
 * network.allow copies and clears for them all. */
#include "policy/fields/network.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "policy/groups.h"

static const unsigned char SCHEMAS[] = {
#include "network.json.inc"
    0};

static json_t *schema_by_key(const Field *field) {
    cleanup_json json_t *all = field_schema((const char *)SCHEMAS);
    return json_incref(json_object_get(all, field->key));
}

/* NULL for null. */
static int optional_string(const json_t *value, const char **out, Error *error) {
    *out = NULL;
    return json_is_null(value) ? 0 : field_string(value, out, error);
}

/* network.allow */

static int allow_from_json(const Field *field, Policy *policy, const json_t *value, const char *dir,
                           Error *error) {
    return network_set_rules(&policy->network, value, error);
}

static int allow_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    return network_add_rule(&policy->network, text, error);
}

static json_t *allow_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return network_rules_json(&policy->network);
}

static void allow_copy(const Field *field, Policy *to, const Policy *from) {
    to->network = (Network){0};
    network_copy(&to->network, &from->network);
}

static void allow_clear(const Field *field, Policy *policy) {
    network_clear(&policy->network);
}

static int allow_narrow(const Field *field, Policy *asked, const Ceiling *ceiling, Error *error) {
    /* Groups are judged by their hosts, and those of @apt depend on the image. */
    if (asked->network.groups.count > 0)
        TRY(policy_finish(asked, error));
    cleanup(policy_unref_p) Policy *base = NULL, *max = NULL;
    if (groups_for_image(ceiling->policy, asked->image, &base, error) < 0 ||
        groups_for_image(ceiling->max, asked->image, &max, error) < 0 ||
        network_check_within(&asked->network, &base->network, &max->network, error) < 0)
        return fail_prefix(error, "%s", field->key);
    network_mark_unlisted(&asked->network, &base->network, &max->network);
    return 0;
}

const FieldType ALLOW_TYPE = {allow_from_json,       allow_from_flag, allow_to_json,
                              schema_by_key,         allow_copy,      allow_clear,
                              .narrow = allow_narrow};

/* network.hosts */

static int hosts_from_json(const Field *field, Policy *policy, const json_t *value, const char *dir,
                           Error *error) {
    return network_set_pins(&policy->network, value, error);
}

static int hosts_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    return network_add_pin(&policy->network, text, error);
}

static json_t *hosts_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return network_pins_json(&policy->network);
}

const FieldType HOSTS_TYPE = {hosts_from_json, hosts_from_flag, hosts_to_json, schema_by_key};

/* network.ca_file */

static int set_ca_file(Policy *policy, const char *text, const char *dir, Error *error) {
    cleanup_free char *path = NULL;
    if (text)
        TRY(user_path(text, dir, &path, error));
    return network_set_ca_file(&policy->network, path, error);
}

static int ca_from_json(const Field *field, Policy *policy, const json_t *value, const char *dir,
                        Error *error) {
    const char *text;
    TRY(optional_string(value, &text, error));
    return set_ca_file(policy, text, dir, error);
}

static int ca_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    return set_ca_file(policy, text, NULL, error);
}

static json_t *ca_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_text(policy->network.ca_file);
}

const FieldType CA_FILE_TYPE = {ca_from_json, ca_from_flag, ca_to_json, schema_by_key};

/* network.proxy */

static int proxy_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    return network_set_proxy(&policy->network, text, error);
}

static int proxy_from_json(const Field *field, Policy *policy, const json_t *value, const char *dir,
                           Error *error) {
    const char *text;
    TRY(optional_string(value, &text, error));
    return proxy_from_flag(field, policy, text, error);
}

static json_t *proxy_to_json(const Field *field, const Policy *policy, PolicyView view) {
    const char *url = policy->network.proxy, *at = url ? strrchr(url, '@') : NULL;
    return at && view == POLICY_REDACTED ? json_sprintf("http://***%s", at) : json_from_text(url);
}

const FieldType PROXY_TYPE = {proxy_from_json, proxy_from_flag, proxy_to_json, schema_by_key};

/* credentials */

static int credentials_from_json(const Field *field, Policy *policy, const json_t *value,
                                 const char *dir, Error *error) {
    return network_set_credentials(&policy->network, value, dir, error);
}

static int credentials_from_flag(const Field *field, Policy *policy, const char *text,
                                 Error *error) {
    return network_add_credential(&policy->network, text, error);
}

static json_t *credentials_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return network_credentials_json(&policy->network);
}

const FieldType CREDENTIALS_TYPE = {credentials_from_json, credentials_from_flag,
                                    credentials_to_json, schema_by_key};

/* index.pypi and index.npm */

static int index_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    Url url;
    if (text)
        TRY(url_parse(text, &url, error));
    if (text && (strncmp(text, "http", 4) != 0 || strpbrk(text, "?#")))
        return fail(error, EINVAL, "expected an http:// or https:// URL with no query");
    field_clear_string(field, policy);
    *(char **)field_at(field, policy) = xstrdup(text);
    return 0;
}

static int index_from_json(const Field *field, Policy *policy, const json_t *value, const char *dir,
                           Error *error) {
    const char *text;
    TRY(optional_string(value, &text, error));
    return index_from_flag(field, policy, text, error);
}

static json_t *index_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_text(*(char **)field_at(field, policy));
}

const FieldType INDEX_TYPE = {index_from_json, index_from_flag,   index_to_json,
                              schema_by_key,   field_copy_string, field_clear_string};

/* index.allow */

static int mirrors_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    Endpoint pattern;
    if (endpoint_parse_pattern(text, &pattern, error) < 0)
        return fail_prefix(error, "\"%.300s\"", text);
    if (policy->index_allow.count >= NET_PATHS_MAX)
        return fail(error, EINVAL, "there are more than %d hosts", NET_PATHS_MAX);
    strv_add(&policy->index_allow, text);
    return 0;
}

static int mirrors_from_json(const Field *field, Policy *policy, const json_t *list,
                             const char *dir, Error *error) {
    if (!json_is_array(list))
        return field_wrong_type(list, "a list", error);
    strv_clear(&policy->index_allow);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text;
        TRY(field_string(json_array_get(list, i), &text, error));
        TRY(mirrors_from_flag(field, policy, text, error));
    }
    return 0;
}

static json_t *mirrors_to_json(const Field *field, const Policy *policy, PolicyView view) {
    return json_from_strv(&policy->index_allow);
}

const FieldType INDEX_ALLOW_TYPE = {mirrors_from_json, mirrors_from_flag, mirrors_to_json,
                                    schema_by_key,     field_copy_strv,   field_clear_strv};
