/* `network.groups`: the operator's own groups of hosts. */
#include "policy/groups.h"
#include "base/alloc.h"
#include "policy/fields/network.h"

static int add_member(Policy *policy, const char *name, const char *host, Error *error) {
    Endpoint pattern;
    TRY(group_check_name(name, error));
    if (group_is_built_in(name))
        return fail(error, EINVAL, "@%s is built in; choose another name", name);
    if (endpoint_parse_pattern(host, &pattern, error) < 0)
        return fail_prefix(error, "%s: \"%.300s\"", name, host);
    if (policy->groups.members.count >= NET_RULES_MAX)
        return fail(error, EINVAL, "the groups have more than %d hosts in all", NET_RULES_MAX);
    strv_addf(&policy->groups.members, "%s=%s", name, host);
    return 0;
}

static int groups_from_flag(const Field *field, Policy *policy, const char *text, Error *error) {
    cleanup_free char *name = xmemdup(text, strcspn(text, "="));
    cleanup_strv Strv hosts = {0};
    if (strchr(text, '='))
        strv_split(&hosts, strchr(text, '=') + 1, ",");
    STRV_FOREACH (host, &hosts)
        TRY(add_member(policy, name, host, error));
    return hosts.count > 0 ? 0 : fail(error, EINVAL, "expected NAME=HOST[,HOST...]");
}

static int groups_from_json(const Field *field, Policy *policy, const json_t *object,
                            const char *dir, Error *error) {
    if (!json_is_object(object))
        return field_wrong_type(object, "an object of names and lists of hosts", error);
    strv_clear(&policy->groups.members);
    const char *name, *host;
    json_t *list;
    json_object_foreach ((json_t *)object, name, list) {
        if (json_array_size(list) == 0)
            return fail(error, EINVAL, "%.100s: expected a list of at least one host", name);
        for (size_t i = 0; i < json_array_size(list); i++) {
            if (field_string(json_array_get(list, i), &host, error) < 0)
                return fail_prefix(error, "%.100s", name);
            TRY(add_member(policy, name, host, error));
        }
    }
    return 0;
}

static json_t *groups_to_json(const Field *field, const Policy *policy, PolicyView view) {
    json_t *object = json_object();
    STRV_FOREACH (member, &policy->groups.members) {
        size_t size = strcspn(member, "=");
        if (!json_object_getn(object, member, size))
            json_object_setn_new(object, member, size, json_array());
        json_array_append_new(json_object_getn(object, member, size),
                              json_from_text(member + size + 1));
    }
    return object;
}

static json_t *groups_schema(const Field *field) {
    return json_pack("{ss s{ss si s{ss}}}", "type", "object", "additionalProperties", "type",
                     "array", "minItems", 1, "items", "type", "string");
}

static void groups_copy(const Field *field, Policy *to, const Policy *from) {
    to->groups = (Groups){.apt_image = xstrdup(from->groups.apt_image)};
    strv_extend(&to->groups.members, &from->groups.members);
    strv_extend(&to->groups.apt_hosts, &from->groups.apt_hosts);
}

static void groups_clear(const Field *field, Policy *policy) {
    strv_clear(&policy->groups.members);
    strv_clear(&policy->groups.apt_hosts);
    free(TAKE(policy->groups.apt_image));
}

static int groups_finish(const Field *field, Policy *policy, Error *error) {
    return groups_expand(policy, error) < 0 ? fail_prefix(error, "network.allow") : 0;
}

const FieldType GROUPS_TYPE = {groups_from_json, groups_from_flag, groups_to_json, groups_schema,
                               groups_copy,      groups_clear,     groups_finish};
