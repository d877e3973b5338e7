/* "The internet" is all that the server's `max` allows. A list of hosts is the part of that which
 * lies at those hosts, so the operator's ports, methods and paths go on applying. */
#include "server/e2b/network.h"

#include "base/alloc.h"
#include "base/text.h"
#include "policy/groups.h"
#include "server/core/json_field.h"
#include "server/core/request.h"
#include "server/e2b/reply.h"

#define ALL_TRAFFIC "0.0.0.0/0"
/* E2B replaces these with secrets of its own keeping. */
#define REFERENCE "${e2b."

static const Unoffered UNOFFERED[] = {
    {"egressProxy", "a sandbox's own choice of proxy"},
    {"dnsServers", "a sandbox's own choice of name servers"},
    {"httpsPorts", "ports that speak HTTPS inside a sandbox"},
    {0},
};

static int read_list(const json_t *options, const char *key, Strv *out, Error *error) {
    TRY(json_field_list(options, key, NET_RULES_MAX, &(json_t *){NULL}, error));
    TRY(json_field_strings(options, key, out, error));
    STRV_FOREACH (entry, out)
        if (strlen(entry) >= ENDPOINT_TEXT_SIZE)
            return fail(error, EINVAL, "an entry of \"%s\" is too long for a host", key);
    return 0;
}

static int read_host(const char *entry, Endpoint *host, Error *error) {
    const char *slash = strchr(entry, '/');
    if (slash && !streq(slash, strchr(entry, ':') ? "/128" : "/32"))
        return e2b_not_offered("ranges of addresses in allowOut", "name the hosts", error);
    cleanup_free char *name = xmemdup(entry, strcspn(entry, "/"));
    bool is_ipv6 = strchr(name, ':') != strrchr(name, ':') && name[0] != '[';
    cleanup_free char *pattern = is_ipv6 ? xasprintf("[%s]", name) : xstrdup(name);
    if (endpoint_parse_pattern(pattern, host, error) < 0)
        return fail_prefix(error, "allowOut");
    return 0;
}

/* Adds what `rule` of `most` allows at `host`, port by port. */
static void add_overlap(Network *to, const Network *most, const Rule *rule, const Endpoint *host) {
    bool is_beneath = host_matches(host->host, rule->where.host);
    uint16_t ports[2];
    for (size_t i = 0, count = rule_ports(rule, ports); i < count; i++) {
        Rule part = *rule;
        part.where = is_beneath ? rule->where : *host;
        part.where.port = ports[i];
        if ((!host->port || host->port == ports[i]) &&
            network_rule_decides(most, rule, &part.where))
            network_append_rule(to, &part);
    }
}

static int keep_only(Network *network, const Strv *entries, Error *error) {
    cleanup(network_clear) Network most = {0};
    network_copy(&most, network);
    network_clear_rules(network);
    STRV_FOREACH (entry, entries) {
        Endpoint host = {0};
        size_t before = network->rule_count;
        TRY(read_host(entry, &host, error));
        for (size_t i = 0; i < most.rule_count; i++)
            add_overlap(network, &most, &most.rules[i], &host);
        if (network->rule_count == before)
            return fail_as(error, ERROR_DENIED,
                           "allowOut cannot hold %s; the server's max.network.allow would allow it",
                           entry);
        if (network->rule_count > NET_RULES_MAX)
            return fail(error, EINVAL, "allowOut comes to more than %d hosts and ports",
                        NET_RULES_MAX);
    }
    return 0;
}

/* With each group as its hosts. */
static int read_allowed(const json_t *options, const Policy *policy, Strv *out, Error *error) {
    cleanup_strv Strv entries = {0};
    TRY(read_list(options, "allowOut", &entries, error));
    STRV_FOREACH (entry, &entries) {
        size_t before = out->count;
        if (entry[0] != '@')
            strv_add(out, entry);
        else if (group_hosts(policy, entry + 1, out, error) < 0)
            return fail_prefix(error, "allowOut");
        /* An empty list would mean all of the internet. */
        if (out->count == before)
            return fail(error, EINVAL, "allowOut: %s has no hosts", entry);
        if (out->count > NET_RULES_MAX)
            return fail(error, EINVAL, "allowOut comes to more than %d hosts", NET_RULES_MAX);
    }
    return 0;
}

static int choose_rules(const json_t *options, bool internet, Policy *policy, Error *error) {
    Network *network = &policy->network;
    cleanup_strv Strv allowed = {0}, denied = {0};
    TRY(read_allowed(options, policy, &allowed, error));
    TRY(read_list(options, "denyOut", &denied, error));
    /* What is allowed beats what is denied. */
    if (strv_contains(&allowed, ALL_TRAFFIC))
        return 0;
    if (allowed.count > 0 || !internet || strv_contains(&denied, ALL_TRAFFIC))
        return keep_only(network, &allowed, error);
    if (denied.count > 0 && network->rule_count > 0)
        return e2b_not_offered("denying some addresses and allowing the rest",
                               "deny all traffic, and name the hosts in allowOut", error);
    return 0;
}

/* Otherwise a caller could put its own account in place of the operator's. */
static int check_not_overriding(const Network *network, Error *error) {
    const Credential *added = &network->credentials[network->credential_count - 1];
    for (const Credential *other = network->credentials; other < added; other++)
        if (other->source != SOURCE_LITERAL && header_names_alike(other->header, added->header) &&
            (host_matches(other->where.host, added->where.host) ||
             host_matches(added->where.host, other->where.host)))
            return fail_as(error, ERROR_DENIED, "the server's policy.credentials sets that header");
    return 0;
}

static int add_headers(Network *network, const char *host, const json_t *rule, Error *error) {
    json_t *transform = NULL, *headers = NULL, *value;
    const char *name;
    TRY(json_fields_check(rule, "a rule", KEYS("transform"), error));
    TRY(json_field_object(rule, "transform", &transform, error));
    if (transform)
        TRY(json_fields_check(transform, "\"transform\"", KEYS("headers"), error));
    TRY(json_field_object(transform, "headers", &headers, error));
    json_object_foreach (headers, name, value) {
        const char *text = json_c_string(value);
        if (!text)
            return fail(error, EINVAL, "a header's value must be a string");
        if (strstr(text, REFERENCE))
            return e2b_not_offered("stored secrets or workload identities",
                                   "give the header's value itself", error);
        TRY(network_add_literal(network, host, name, text, false, error));
        TRY(check_not_overriding(network, error));
    }
    return 0;
}

static int add_all_headers(const json_t *options, Network *network, Error *error) {
    json_t *hosts = NULL, *rules;
    const char *host;
    TRY(json_field_object(options, "rules", &hosts, error));
    if (json_object_size(hosts) > NET_CREDENTIALS_MAX)
        return fail(error, EINVAL, "\"rules\" may name at most %d hosts", NET_CREDENTIALS_MAX);
    json_object_foreach (hosts, host, rules) {
        if (strlen(host) >= ENDPOINT_TEXT_SIZE)
            return fail(error, EINVAL, "a key of \"rules\" is too long for a host");
        TRY(json_field_list(hosts, host, NET_CREDENTIALS_MAX, &rules, error));
        for (size_t i = 0; i < json_array_size(rules); i++)
            if (add_headers(network, host, json_array_get(rules, i), error) < 0)
                return fail_prefix(error, "rules for %s", host);
    }
    return 0;
}

bool e2b_has_network(const Ceiling *ceiling) {
    return ceiling->max->network.rule_count > 0;
}

int e2b_apply_headers(const json_t *options, Policy *policy, Error *error) {
    TRY(add_all_headers(options, &policy->network, error));
    return policy_finish(policy, error);
}

/* The options for traffic to the sandbox's ports. */
static int check_inward(const json_t *options, Error *error) {
    const char *mask = "";
    TRY(json_field_bool(options, "allowPublicTraffic", &(bool){false}, error));
    TRY(json_field_bool(options, "exposeLocalhostPorts", &(bool){false}, error));
    TRY(json_field_string(options, "maskRequestHost", &mask, error));
    if (strlen(mask) >= ENDPOINT_TEXT_SIZE || !http_valid_value(mask))
        return fail(error, EINVAL, "maskRequestHost must be a host, perhaps with a port");
    return 0;
}

int e2b_apply_network(const Ceiling *ceiling, const json_t *options, const json_t *body,
                      Policy *policy, Error *error) {
    Network *network = &policy->network;
    bool internet = true;
    TRY(request_check_policy_size(options, error));
    if (options)
        TRY(json_fields_check(options, "the network's options",
                              KEYS("allowOut", "denyOut", "rules", "allow_internet_access",
                                   "allowPublicTraffic", "egressProxy", "dnsServers",
                                   "maskRequestHost", "httpsPorts", "exposeLocalhostPorts"),
                              error));
    TRY(e2b_check_unoffered(options, UNOFFERED, error));
    TRY(check_inward(options, error));
    TRY(json_field_bool(options, "allow_internet_access", &internet, error));
    TRY(json_field_bool(body, "allow_internet_access", &internet, error));
    TRY(network_allow_most(network, &ceiling->max->network, error));
    TRY(choose_rules(options, internet, policy, error));
    TRY(network_check_within(network, &ceiling->policy->network, &ceiling->max->network, error));
    network_mark_unlisted(network, &ceiling->policy->network, &ceiling->max->network);
    return e2b_apply_headers(options, policy, error);
}

json_t *e2b_network_to_json(const json_t *options) {
    if (!options)
        return NULL;
    return json_pack("{sO* sO* sO* sO* sO* sO*}", "exposeLocalhostPorts",
                     json_field_get(options, "exposeLocalhostPorts"), "maskRequestHost",
                     json_field_get(options, "maskRequestHost"), "allowOut",
                     json_field_get(options, "allowOut"), "denyOut",
                     json_field_get(options, "denyOut"), "rules", json_field_get(options, "rules"),
                     "allowPublicTraffic", json_field_get(options, "allowPublicTraffic"));
}
