/* Host rules. Three lines: a rule's host, a rule's path and a URL. Canonical forms are fixed
 * points, and a request is allowed only where its host and path lie within the rule's. */
#include <arpa/inet.h>

#include "base/text.h"
#include "fuzz.h"
#include "policy/net/network.h"

static void check_endpoint(const Endpoint *endpoint,
                           int (*parse)(const char *, Endpoint *, Error *)) {
    char text[ENDPOINT_TEXT_SIZE];
    Endpoint again;
    CHECK(parse(endpoint_format(endpoint, 0, text), &again, NULL) == 0);
    CHECK(endpoint_equal(endpoint, &again));
    /* What the resolver would take for an address, we do too. */
    CHECK(!inet_aton(endpoint->host, &(struct in_addr){0}) ||
          address_parse(endpoint->host, &(struct in6_addr){0}));
}

static void check_target(const char *normal) {
    cleanup_free char *again = target_normalize(normal);
    CHECK(again && streq(again, normal) && normal[0] == '/');
    cleanup_free char *path = xmemdup(normal, strcspn(normal, "?"));
    while (percent_decode(path) > 0)
        continue;
    cleanup_strv Strv segments = {0};
    strv_split(&segments, path, "/\\;");
    CHECK(!strv_contains(&segments, ".."));
}

static void check_allowed(const Rule *rule, const Endpoint *to, const char *normal) {
    const char *pattern = rule->where.host, *domain = text_after(pattern, "*.");
    size_t lead = domain ? strlen(to->host) - strlen(domain) : 0;
    CHECK(streq(pattern, "*") || streq(pattern, to->host) ||
          (domain && lead > 1 && lead < HOST_SIZE && to->host[lead - 1] == '.' &&
           streq(to->host + lead, domain)));
    CHECK(rule->where.port ? to->port == rule->where.port
                           : to->port == PORT_HTTP || to->port == PORT_HTTPS);
    struct in6_addr address;
    CHECK(!address_parse(to->host, &address) || !address_special(&address));
    STRV_FOREACH (path, &rule->paths)
        CHECK(normal && strncmp(normal, path, strlen(path) - text_ends_with(path, "/")) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Reader input = reader_of(data, size);
    cleanup_free char *host = next_text(&input, '\n');
    cleanup_free char *path = next_text(&input, '\n');
    cleanup_free char *text = next_text(&input, '\n');
    cleanup_json json_t *rules = json_pack("[{so so*}]", "host", json_from_text(host), "paths",
                                           path[0] ? json_pack("[o]", json_from_text(path)) : NULL);
    cleanup(network_clear) Network network = {0};
    Error error = {0};
    if (accepted(network_set_rules(&network, rules, &error), &error))
        check_endpoint(&network.rules[0].where, endpoint_parse_pattern);

    Url url;
    if (!accepted(url_parse(text, &url, &error), &error))
        return 0;
    check_endpoint(&url.endpoint, endpoint_parse);
    cleanup_free char *normal = target_normalize(url.rest);
    if (normal)
        check_target(normal);
    Decision decision;
    network_decide(&network, &(Attempt){url.endpoint, url.tls, "GET", url.rest}, &decision);
    if (decision.allowed)
        check_allowed(decision.rule, &url.endpoint, normal);
    else
        CHECK(decision.reason[0]);
    return 0;
}
