/* The decision: may this connection or request go out? It is pure, and it denies unless a rule
 * allows. Where several hosts match, only the rules of the most specific count, so that adding `*`
 * does not undo the methods and paths to which another rule holds one host. */
#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "policy/net/network.h"

printf_like(2, 3) static void refuse(Decision *decision, const char *format, ...) {
    *decision = (Decision){0};
    va_list args;
    va_start(args, format);
    vsnprintf(decision->reason, sizeof decision->reason, format, args);
    va_end(args);
}

size_t rule_ports(const Rule *rule, uint16_t ports[static 2]) {
    ports[0] = rule->where.port ? rule->where.port : PORT_HTTPS;
    ports[1] = PORT_HTTP;
    return rule->where.port ? 1 : 2;
}

size_t credential_ports(const Credential *credential, uint16_t ports[static 2]) {
    size_t count = rule_ports(&(Rule){.where = credential->where}, ports);
    return credential->plaintext ? count : 1;
}

static bool has_port(const uint16_t *ports, size_t count, uint16_t port) {
    for (size_t i = 0; i < count; i++)
        if (ports[i] == port)
            return true;
    return false;
}

bool credential_applies(const Credential *credential, const Endpoint *to) {
    uint16_t ports[2];
    return has_port(ports, credential_ports(credential, ports), to->port) &&
           host_matches(credential->where.host, to->host);
}

void network_rules_for(const Network *network, const Endpoint *to, RuleSet *out) {
    size_t best = 0;
    out->count = 0;
    for (size_t i = 0; i < network->rule_count; i++) {
        const Rule *rule = &network->rules[i];
        uint16_t ports[2];
        if (!has_port(ports, rule_ports(rule, ports), to->port) ||
            !host_matches(rule->where.host, to->host))
            continue;
        size_t rank = rule->where.host[0] == '*' ? strlen(rule->where.host) : HOST_SIZE;
        if (rank > best)
            out->count = 0;
        if (rank >= best) {
            best = rank;
            out->rules[out->count++] = rule;
        }
    }
}

bool rule_is_http(const Rule *rule) {
    return rule->methods.count > 0 || rule->paths.count > 0;
}

bool rule_permits(const Rule *rule, const char *method, const char *normal_target) {
    if (rule->methods.count > 0 && !strv_contains(&rule->methods, method))
        return false;
    STRV_FOREACH (path, &rule->paths)
        if (normal_target && target_within(normal_target, path))
            return true;
    return rule->paths.count == 0;
}

static const Pin *pin_for(const Network *network, const Endpoint *to) {
    for (size_t i = 0; i < network->pin_count; i++)
        if (endpoint_equal(&network->pins[i].name, to))
            return &network->pins[i];
    return NULL;
}

/* The address stays out of the sentence: the sandbox reads it, and could map the network. */
void network_refuse_address(const Endpoint *to, const char *kind, Decision *out) {
    char name[ENDPOINT_TEXT_SIZE];
    endpoint_format(to, 0, name);
    refuse(out,
           "%s has a special address (%s), which no rule opens. To reach it on purpose, allow it "
           "and pin it with --host %s=ADDRESS:PORT (network.hosts).",
           name, kind, name);
}

static void refuse_unlisted(const Endpoint *to, Decision *out) {
    char name[ENDPOINT_TEXT_SIZE];
    endpoint_format(to, 0, name);
    refuse(out, "No network rule allows %s. Add --allow %s (network.allow).", name, name);
}

static void decide_request(const RuleSet *set, const Attempt *attempt, Decision *out) {
    cleanup_free char *normal = target_normalize(attempt->target);
    for (size_t i = 0; i < set->count; i++)
        if (rule_permits(set->rules[i], attempt->method, normal)) {
            out->rule = set->rules[i];
            return;
        }
    char name[ENDPOINT_TEXT_SIZE];
    endpoint_format(&set->rules[0]->where, 0, name);
    if (normal)
        refuse(out,
               "No rule for %s allows this method and path. Add {\"host\": \"%s\", \"methods\": "
               "[\"%s\"], \"paths\": [\"%.*s\"]} to network.allow.",
               name, name, attempt->method, (int)MIN(strcspn(normal, "?"), 120), normal);
    else
        refuse(out, "The rules for %s name methods or paths, and this path is ambiguous.", name);
}

static void decide_credentials(const Network *network, const Attempt *attempt, Decision *out) {
    char name[ENDPOINT_TEXT_SIZE];
    for (size_t i = 0; i < network->credential_count && out->allowed; i++) {
        const Credential *credential = &network->credentials[i];
        if (!credential_applies(credential, &attempt->to))
            continue;
        out->inspect = true;
        if (attempt->method && !attempt->tls && !credential->plaintext)
            refuse(out,
                   "The credential for %s would travel in clear text. Use https://, or mark the "
                   "credential \"plaintext\".",
                   endpoint_format(&attempt->to, 0, name));
        else if (attempt->method &&
                 (streq(attempt->method, "TRACE") || streq(attempt->method, "TRACK")))
            refuse(out, "%s would send the credential for %s back.", attempt->method,
                   endpoint_format(&attempt->to, 0, name));
    }
}

void network_decide(const Network *network, const Attempt *attempt, Decision *out) {
    const Pin *pin = pin_for(network, &attempt->to);
    struct in6_addr address;
    if (!pin && address_parse(attempt->to.host, &address) && address_special(&address)) {
        network_refuse_address(&attempt->to, address_special(&address), out);
        return;
    }
    RuleSet set;
    network_rules_for(network, &attempt->to, &set);
    if (set.count == 0) {
        refuse_unlisted(&attempt->to, out);
        return;
    }
    *out = (Decision){.allowed = true, .rule = set.rules[0], .pin = pin};
    for (size_t i = 0; i < set.count; i++)
        if (!rule_is_http(set.rules[i]))
            out->rule = set.rules[i];
    out->inspect = rule_is_http(out->rule);
    if (out->inspect && attempt->method)
        decide_request(&set, attempt, out);
    decide_credentials(network, attempt, out);
}

size_t network_ports_of(const Network *network, const char *host, uint16_t *ports, size_t max,
                        Decision *refusal) {
    size_t count = 0;
    for (size_t i = 0; i < network->rule_count; i++) {
        uint16_t own[2];
        if (!host_matches(network->rules[i].where.host, host))
            continue;
        for (size_t k = rule_ports(&network->rules[i], own); k-- > 0;)
            if (count < max && !has_port(ports, count, own[k]))
                ports[count++] = own[k];
    }
    Endpoint name = {0};
    snprintf(name.host, sizeof name.host, "%s", host);
    if (count == 0)
        refuse_unlisted(&name, refusal);
    return count;
}

bool network_inspects(const Network *network) {
    for (size_t i = 0; i < network->rule_count; i++)
        if (rule_is_http(&network->rules[i]))
            return true;
    return network->rule_count > 0 && network->credential_count > 0;
}

bool network_allows_any_host(const Network *network) {
    for (size_t i = 0; i < network->rule_count; i++)
        if (streq(network->rules[i].where.host, "*"))
            return true;
    return false;
}
