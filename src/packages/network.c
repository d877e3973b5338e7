/* A package's install script can do with a credential whatever the installer can, and keep what it
 * reads among its files. So a credential goes only to a host that is named in full, only for
 * reading, and on the index's own host only to the index's part of it. */
#include "packages/network.h"

#include "base/alloc.h"
#include "base/path.h"

/* Adds to `kept` those that the rule's host gets, each for that host alone. Returns whether any. */
static bool keep_credentials(const Network *network, const Rule *rule, json_t *kept) {
    cleanup_json json_t *all = network_credentials_json(network);
    uint16_t ports[2];
    size_t before = json_array_size(kept);
    for (size_t k = rule->where.host[0] == '*' ? 0 : rule_ports(rule, ports); k-- > 0;) {
        Endpoint at = rule->where;
        at.port = ports[k];
        for (size_t i = 0; i < network->credential_count; i++) {
            /* A caller's own headers must not shape what goes into a cache that all share. */
            const Credential *credential = &network->credentials[i];
            if (credential->source == SOURCE_LITERAL || !credential_applies(credential, &at))
                continue;
            char name[ENDPOINT_TEXT_SIZE];
            json_t *entry = json_copy(json_array_get(all, i));
            json_object_set_new(entry, "host", json_string(endpoint_format(&at, 0, name)));
            json_object_del(entry, "env");
            json_array_append_new(kept, entry);
        }
    }
    return json_array_size(kept) > before;
}

/* Indexes keep their files beside their lists: /team/pypi/files beside /team/pypi/simple. */
static int hold_to_index(Rule *rule, const char *path, Error *error) {
    cleanup_free char *target = target_normalize(path[0] == '/' ? path : "/");
    if (!target)
        return fail(error, EINVAL, "the index's path is malformed");
    *strchrnul(target, '?') = '\0';
    cleanup_free char *folder = path_normalize(target);
    strv_take(&rule->paths, path_dirname(folder));
    return 0;
}

/* A pin is the operator's way to a private address, and `*` does not ask for that. */
static void drop_unnamed_pins(Network *network) {
    size_t kept = 0;
    for (size_t i = 0; i < network->pin_count; i++) {
        RuleSet set;
        network_rules_for(network, &network->pins[i].name, &set);
        if (set.count > 0 && !streq(set.rules[0]->where.host, "*"))
            network->pins[kept++] = network->pins[i];
    }
    network->pin_count = kept;
}

int installer_network(const Policy *policy, const char *index, const char *files_host, Network *out,
                      Error *error) {
    network_copy(out, &policy->network);
    network_clear_rules(out);
    Url url;
    char name[ENDPOINT_TEXT_SIZE];
    TRY(url_parse(index, &url, error));
    TRY(network_add_rule(out, endpoint_format(&url.endpoint, 0, name), error));
    if (files_host)
        TRY(network_add_rule(out, files_host, error));
    STRV_FOREACH (host, &policy->index_allow)
        TRY(network_add_rule(out, host, error));

    cleanup_json json_t *credentials = json_array();
    for (Rule *rule = out->rules; rule < out->rules + out->rule_count; rule++) {
        if (!keep_credentials(out, rule, credentials))
            continue;
        strv_split(&rule->methods, "GET HEAD", " ");
        if (rule == out->rules)
            TRY(hold_to_index(rule, url.rest, error));
    }
    drop_unnamed_pins(out);
    return network_set_credentials(out, credentials, "/", error);
}
