/* `network.allow` and `network.hosts`, to and from JSON and flags. A rule is checked whole before
 * it joins the list, so a malformed one can never become a wider one. */
#include "base/alloc.h"
#include "base/path.h"
#include "policy/net/network.h"

#define METHOD_MAX 24
#define GROUP_NAME_MAX 64

static void rule_clear(Rule *rule) {
    strv_clear(&rule->methods);
    strv_clear(&rule->paths);
}

void network_clear_rules(Network *network) {
    for (size_t i = 0; i < network->rule_count; i++)
        rule_clear(&network->rules[i]);
    free(TAKE(network->rules));
    network->rule_count = 0;
    strv_clear(&network->groups);
}

static void drop_implied_rules(Network *network, const Rule *by) {
    size_t kept = 0;
    for (size_t i = 0; i < network->rule_count; i++) {
        Rule *rule = &network->rules[i];
        RuleSet covering;
        network_rules_for(&(Network){.rules = (Rule *)by, .rule_count = 1}, &rule->where,
                          &covering);
        if (rule->implied && (covering.count > 0 || streq(by->where.host, rule->where.host)))
            rule_clear(rule);
        else
            network->rules[kept++] = *rule;
    }
    network->rule_count = kept;
}

void network_append_rule(Network *network, const Rule *rule) {
    Rule *copy = APPEND(network->rules, network->rule_count);
    *copy = *rule;
    copy->methods = copy->paths = (Strv){0};
    strv_extend(&copy->methods, &rule->methods);
    strv_extend(&copy->paths, &rule->paths);
}

static int admit_rule(Network *network, const Rule *rule, Error *error) {
    drop_implied_rules(network, rule);
    if (network->rule_count >= NET_RULES_MAX)
        return fail(error, EINVAL, "there are more than %d rules", NET_RULES_MAX);
    network_append_rule(network, rule);
    return 0;
}

static int parse_where(const char *text, Endpoint *out, Error *error) {
    if (endpoint_parse_pattern(text, out, error) < 0)
        return fail_prefix(error, "\"%.300s\"", text);
    return 0;
}

bool method_is_valid(const char *text) {
    size_t size = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-");
    return size > 0 && size <= METHOD_MAX && !text[size];
}

static int add_method(Rule *rule, const char *text, Error *error) {
    if (!method_is_valid(text))
        return fail(error, EINVAL, "\"%.100s\" is not a method in capitals, such as GET", text);
    strv_add(&rule->methods, text);
    return 0;
}

static int add_path(Rule *rule, const char *text, Error *error) {
    if (strpbrk(text, "*?"))
        return fail(error, EINVAL,
                    "\"%.100s\": a path takes no * or query; it covers all that lies beneath it",
                    text);
    cleanup_free char *normal = target_normalize(text), *decoded = xstrdup(text);
    /* Resolving ".." would make the rule wider than it looks. */
    if (!normal || percent_decode(decoded) < 0 || path_has_segment(decoded, "..") ||
        strlen(normal) > KIB)
        return fail(error, EINVAL, "\"%.100s\" is not a plain path such as /repos/acme", text);
    strv_take(&rule->paths, TAKE(normal));
    return 0;
}

static int parse_list(Rule *rule, const json_t *object, const char *key,
                      int (*add)(Rule *, const char *, Error *), Error *error) {
    const json_t *list = json_object_get(object, key);
    if (list && (json_array_size(list) == 0 || json_array_size(list) > NET_PATHS_MAX))
        return fail(error, EINVAL, "%s must be a list of 1 to %d strings; leave it out for all",
                    key, NET_PATHS_MAX);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_c_string(json_array_get(list, i));
        if (!text)
            return fail(error, EINVAL, "%s must hold strings", key);
        if (add(rule, text, error) < 0)
            return fail_prefix(error, "%s", key);
    }
    return 0;
}

static int add_json_rule(Network *network, const json_t *value, Error *error) {
    if (json_c_string(value))
        return network_add_rule(network, json_c_string(value), error);
    if (!json_is_object(value))
        return fail(error, EINVAL, "a rule is a host name or an object, not %s",
                    json_type_name(value));
    TRY(json_check_keys(value, (const char *const[]){"host", "methods", "paths", NULL}, error));
    const char *host = json_c_string(json_object_get(value, "host"));
    if (!host)
        return fail(error, EINVAL, "a rule needs \"host\", a string");
    cleanup(rule_clear) Rule rule = {0};
    TRY(parse_where(host, &rule.where, error));
    TRY(parse_list(&rule, value, "methods", add_method, error));
    TRY(parse_list(&rule, value, "paths", add_path, error));
    return admit_rule(network, &rule, error);
}

int group_check_name(const char *name, Error *error) {
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-");
    if (size == 0 || size > GROUP_NAME_MAX || name[size])
        return fail(error, EINVAL,
                    "a group's name is 1 to %d lower-case letters, digits, _ and -, not \"%.100s\"",
                    GROUP_NAME_MAX, name);
    return 0;
}

static int add_group(Network *network, const char *name, Error *error) {
    TRY(group_check_name(name, error));
    if (network->groups.count >= NET_RULES_MAX)
        return fail(error, EINVAL, "there are more than %d rules", NET_RULES_MAX);
    if (!strv_contains(&network->groups, name))
        strv_add(&network->groups, name);
    return 0;
}

int network_add_rule(Network *network, const char *text, Error *error) {
    if (text[0] == '@')
        return add_group(network, text + 1, error);
    Rule rule = {0};
    TRY(parse_where(text, &rule.where, error));
    return admit_rule(network, &rule, error);
}

int network_set_rules(Network *network, const json_t *list, Error *error) {
    if (!json_is_array(list))
        return fail(error, EINVAL, "expected a list, not %s", json_type_name(list));
    network_clear_rules(network);
    for (size_t i = 0; i < json_array_size(list); i++)
        TRY(add_json_rule(network, json_array_get(list, i), error));
    return 0;
}

json_t *rule_to_json(const Rule *rule) {
    char text[ENDPOINT_TEXT_SIZE];
    json_t *host = json_string(endpoint_format(&rule->where, 0, text));
    if (!rule_is_http(rule))
        return host;
    return json_pack("{so so* so*}", "host", host, "methods",
                     rule->methods.count ? json_from_strv(&rule->methods) : NULL, "paths",
                     rule->paths.count ? json_from_strv(&rule->paths) : NULL);
}

json_t *network_rules_json(const Network *network) {
    json_t *list = json_array();
    for (size_t i = 0; i < network->rule_count; i++)
        if (!network->rules[i].from_group)
            json_array_append_new(list, rule_to_json(&network->rules[i]));
    STRV_FOREACH (name, &network->groups)
        json_array_append_new(list, json_sprintf("@%s", name));
    return list;
}

static int add_pin(Network *network, const char *name, const char *address, Error *error) {
    Pin pin;
    struct in6_addr parsed;
    TRY(parse_where(name, &pin.name, error));
    TRY(parse_where(address, &pin.address, error));
    if (pin.name.host[0] == '*' || !pin.name.port)
        return fail(error, EINVAL, "\"%.300s\": pin one name and port, as NAME:PORT", name);
    if (!address_parse(pin.address.host, &parsed) || !pin.address.port)
        return fail(error, EINVAL, "\"%.300s\": expected an IP address and port, as 10.0.0.5:443",
                    address);
    for (size_t i = 0; i < network->pin_count; i++)
        if (endpoint_equal(&network->pins[i].name, &pin.name)) {
            network->pins[i] = pin;
            return 0;
        }
    if (network->pin_count >= NET_PINS_MAX)
        return fail(error, EINVAL, "there are more than %d pins", NET_PINS_MAX);
    *APPEND(network->pins, network->pin_count) = pin;
    return 0;
}

int network_add_pin(Network *network, const char *text, Error *error) {
    const char *equals = strchr(text, '=');
    if (!equals)
        return fail(error, EINVAL, "\"%.300s\": expected NAME:PORT=ADDRESS:PORT", text);
    cleanup_free char *name = xmemdup(text, (size_t)(equals - text));
    return add_pin(network, name, equals + 1, error);
}

int network_set_pins(Network *network, const json_t *object, Error *error) {
    if (!json_is_object(object))
        return fail(error, EINVAL, "expected an object, not %s", json_type_name(object));
    network->pin_count = 0;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value) {
        if (!json_c_string(value))
            return fail(error, EINVAL, "\"%.300s\": expected a string, ADDRESS:PORT", name);
        TRY(add_pin(network, name, json_c_string(value), error));
    }
    return 0;
}

json_t *network_pins_json(const Network *network) {
    json_t *object = json_object();
    for (size_t i = 0; i < network->pin_count; i++) {
        char name[ENDPOINT_TEXT_SIZE], address[ENDPOINT_TEXT_SIZE];
        json_object_set_new(object, endpoint_format(&network->pins[i].name, 0, name),
                            json_string(endpoint_format(&network->pins[i].address, 0, address)));
    }
    return object;
}
