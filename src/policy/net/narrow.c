/* Whether one list of rules stays within another. There are infinitely many hosts, but a decision
 * changes only at a pattern that some list names. So it is enough to compare the lists at each of
 * those, with a wildcard standing for all the hosts beneath it that nothing else names. */
#include "base/alloc.h"
#include "policy/net/network.h"

static bool set_permits(const RuleSet *set, const char *method, const char *path) {
    for (size_t i = 0; i < set->count; i++)
        if (rule_permits(set->rules[i], method, path))
            return true;
    return false;
}

/* No rule lists the method "", and none the path NULL, so these stand for all. */
static bool set_covers(const RuleSet *set, const Rule *rule) {
    if (set_permits(set, "", NULL))
        return true;
    for (size_t m = 0; m < MAX(rule->methods.count, 1); m++)
        for (size_t p = 0; p < MAX(rule->paths.count, 1); p++)
            if (!set_permits(set, rule->methods.count ? rule->methods.items[m] : "",
                             rule->paths.count ? rule->paths.items[p] : NULL))
                return false;
    return true;
}

bool network_rule_decides(const Network *network, const Rule *rule, const Endpoint *at) {
    if (!host_matches(rule->where.host, at->host))
        return false;
    RuleSet set;
    network_rules_for(network, at, &set);
    for (size_t i = 0; i < set.count; i++)
        if (set.rules[i] == rule)
            return true;
    return false;
}

static bool is_within_at(const Network *asked, const Rule *rule, const Network *limit,
                         const Endpoint *at) {
    if (!network_rule_decides(asked, rule, at))
        return true;
    RuleSet granted;
    network_rules_for(limit, at, &granted);
    return set_covers(&granted, rule);
}

/* Compares one rule of `asked` at `scope`, and beneath that at its own pattern and the limit's. The
 * other patterns of `asked` only take hosts away from it, and comparing there too would let a
 * request multiply the work. `at` is left at the endpoint where the lists differ. */
static bool is_within(const Network *asked, const Rule *rule, const Network *limit,
                      const Endpoint *scope, Endpoint *at) {
    *at = *scope;
    if (!is_within_at(asked, rule, limit, at))
        return false;
    for (size_t i = 0; i <= limit->rule_count; i++) {
        *at = i < limit->rule_count ? limit->rules[i].where : rule->where;
        at->port = scope->port;
        if (host_matches(scope->host, at->host) && !streq(scope->host, at->host) &&
            !is_within_at(asked, rule, limit, at))
            return false;
    }
    return true;
}

/* The hosts and ports that have a credential or a pin. */
static Endpoint *guarded_endpoints(const Network *network, size_t *count) {
    Endpoint *list = NULL;
    *count = 0;
    for (size_t i = 0; i < network->pin_count; i++)
        *APPEND(list, *count) = network->pins[i].name;
    for (size_t i = 0; i < network->credential_count; i++) {
        uint16_t ports[2];
        for (size_t k = credential_ports(&network->credentials[i], ports); k-- > 0;) {
            Endpoint *endpoint = APPEND(list, *count);
            *endpoint = network->credentials[i].where;
            endpoint->port = ports[k];
        }
    }
    return list;
}

static int check_guarded(const Network *asked, const Network *base, Error *error) {
    size_t count;
    cleanup_free Endpoint *guarded = guarded_endpoints(base, &count);
    for (size_t i = 0; i < count; i++) {
        Endpoint at;
        char name[ENDPOINT_TEXT_SIZE];
        for (size_t k = 0; k < asked->rule_count; k++)
            if (!is_within(asked, &asked->rules[k], base, &guarded[i], &at))
                return fail_as(
                    error, ERROR_DENIED,
                    "%s has a credential or a pin, so a request cannot widen its rules; the "
                    "server's policy.network.allow sets them",
                    endpoint_format(&at, 0, name));
    }
    return 0;
}

int network_check_within(const Network *asked, const Network *base, const Network *max,
                         Error *error) {
    for (size_t i = 0; i < asked->rule_count; i++) {
        uint16_t ports[2];
        for (size_t k = rule_ports(&asked->rules[i], ports); k-- > 0;) {
            Endpoint scope = asked->rules[i].where, at;
            char name[ENDPOINT_TEXT_SIZE];
            scope.port = ports[k];
            /* A request may always ask for what the server's policy gives it by default. */
            if (!is_within(asked, &asked->rules[i], max, &scope, &at) &&
                !is_within(asked, &asked->rules[i], base, &scope, &(Endpoint){0}))
                return fail_as(error, ERROR_DENIED,
                               "this asks for more of %s than the server's max.network.allow gives",
                               endpoint_format(&at, 0, name));
        }
    }
    return check_guarded(asked, base, error);
}

static bool is_listed(const Network *network, const Endpoint *at) {
    RuleSet set;
    network_rules_for(network, at, &set);
    return set.count > 0 && !streq(set.rules[0]->where.host, "*") && !set.rules[0]->unlisted;
}

void network_mark_unlisted(Network *asked, const Network *base, const Network *max) {
    for (size_t i = 0; i < asked->rule_count; i++) {
        Rule *rule = &asked->rules[i];
        Endpoint at = rule->where;
        uint16_t ports[2];
        for (size_t k = rule_ports(rule, ports); k-- > 0;) {
            at.port = ports[k];
            rule->unlisted |= !is_listed(base, &at) && !is_listed(max, &at);
        }
    }
}

static void append_at(Network *network, const Rule *rule, const Endpoint *where) {
    Rule moved = *rule;
    moved.where = *where;
    moved.implied = moved.from_group = false;
    network_append_rule(network, &moved);
}

static bool is_beneath(const Endpoint *endpoint, const Endpoint *scope) {
    return endpoint->port == scope->port && host_matches(scope->host, endpoint->host);
}

/* Adds the rules of `from` port by port: those within the guarded endpoints, or those without. */
static void append_side(Network *to, const Network *from, const Endpoint *guarded, size_t count,
                        bool within) {
    for (size_t i = 0; i < from->rule_count; i++) {
        uint16_t ports[2];
        size_t port_count = rule_ports(&from->rules[i], ports), kept = 0;
        Endpoint where = from->rules[i].where, last = where;
        for (size_t k = 0; k < port_count; k++) {
            where.port = ports[k];
            bool inside = false;
            for (size_t g = 0; g < count; g++)
                inside |= is_beneath(&where, &guarded[g]);
            if (inside == within) {
                last = where;
                kept++;
            }
        }
        if (kept > 0)
            append_at(to, &from->rules[i], kept == port_count ? &from->rules[i].where : &last);
    }
}

static bool is_reachable(const Network *network, const Endpoint *endpoint) {
    RuleSet set;
    network_rules_for(network, endpoint, &set);
    return set.count > 0;
}

static void drop_unreachable(Network *network) {
    for (size_t i = network->credential_count; i-- > 0;) {
        uint16_t ports[2];
        Endpoint where = network->credentials[i].where;
        credential_ports(&network->credentials[i], ports);
        where.port = ports[0];
        if (!is_reachable(network, &where))
            network_remove_credential(network, i);
    }
    size_t kept = 0;
    for (size_t i = 0; i < network->pin_count; i++)
        if (is_reachable(network, &network->pins[i].name))
            network->pins[kept++] = network->pins[i];
    network->pin_count = kept;
}

int network_allow_most(Network *network, const Network *max, Error *error) {
    cleanup(network_clear) Network base = {0};
    drop_unreachable(network);
    network_copy(&base, network);
    size_t count;
    cleanup_free Endpoint *guarded = guarded_endpoints(&base, &count);

    network_clear_rules(network);
    append_side(network, max, guarded, count, false);
    append_side(network, &base, guarded, count, true);
    /* A guarded host that came under a wider pattern gets that pattern's rules by name. */
    for (size_t g = 0; g < count; g++) {
        RuleSet set;
        network_rules_for(&base, &guarded[g], &set);
        for (size_t i = 0; i < set.count; i++)
            if (!streq(set.rules[i]->where.host, guarded[g].host))
                append_at(network, set.rules[i], &guarded[g]);
    }
    if (network->rule_count > NET_RULES_MAX) {
        network_clear_rules(network);
        return fail_as(error, ERROR_DENIED, "policy and max have more than %d rules together",
                       NET_RULES_MAX);
    }
    return check_guarded(network, &base, error);
}
