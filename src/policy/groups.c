#include "policy/groups.h"

#include "base/alloc.h"
#include "base/text.h"

#define APT "apt"

static AptReader *apt_reader;

void groups_use_apt_reader(AptReader *reader) {
    apt_reader = reader;
}

int group_host_of_url(const char *text, Strv *hosts, Error *error) {
    Url url;
    char name[ENDPOINT_TEXT_SIZE];
    TRY(url_parse(text, &url, error));
    endpoint_format(&url.endpoint, url.tls ? PORT_HTTPS : PORT_HTTP, name);
    if (!strv_contains(hosts, name))
        strv_add(hosts, name);
    return 0;
}

/* A mirror's files are often on a host of index.allow. Its `*` is for installers alone. */
static int index_hosts(const Policy *policy, const char *index, Strv *hosts, Error *error) {
    STRV_FOREACH (host, &policy->index_allow)
        if (!streq(host, "*") && !text_after(host, "*:"))
            strv_add(hosts, host);
    return group_host_of_url(index, hosts, error);
}

static int pypi_hosts(const Policy *policy, Strv *hosts, Error *error) {
    if (!policy->pypi_index)
        strv_add(hosts, PUBLIC_PYPI_FILES);
    return index_hosts(policy, policy->pypi_index ?: PUBLIC_PYPI, hosts, error);
}

static int npm_hosts(const Policy *policy, Strv *hosts, Error *error) {
    return index_hosts(policy, policy->npm_index ?: PUBLIC_NPM, hosts, error);
}

static bool knows_apt_hosts(const Policy *policy, const char *image) {
    return policy->groups.apt_image && streq(policy->groups.apt_image, image ?: "");
}

static int apt_hosts(const Policy *policy, Strv *hosts, Error *error) {
    if (knows_apt_hosts(policy, policy->image)) {
        strv_extend(hosts, &policy->groups.apt_hosts);
        return 0;
    }
    /* The sources of an image that a tenant built are that tenant's own wish. */
    bool is_tenants = text_after(policy->image ?: "", BUILT_IMAGE_PREFIX);
    return apt_reader ? apt_reader(is_tenants ? DEFAULT_IMAGE : policy->image, hosts, error)
                      : fail(error, ENOTSUP, "this program cannot read apt's sources");
}

static const struct {
    const char *name;
    int (*hosts)(const Policy *policy, Strv *hosts, Error *error);
} BUILT_IN[] = {{"pypi", pypi_hosts}, {"npm", npm_hosts}, {APT, apt_hosts}};

bool group_is_built_in(const char *name) {
    for (size_t i = 0; i < COUNT(BUILT_IN); i++)
        if (streq(name, BUILT_IN[i].name))
            return true;
    return false;
}

static void list_names(const Policy *policy, Strv *names) {
    for (size_t i = 0; i < COUNT(BUILT_IN); i++)
        strv_add(names, BUILT_IN[i].name);
    STRV_FOREACH (member, &policy->groups.members) {
        cleanup_free char *name = xmemdup(member, strcspn(member, "="));
        if (!strv_contains(names, name))
            strv_take(names, TAKE(name));
    }
}

int group_hosts(const Policy *policy, const char *name, Strv *hosts, Error *error) {
    for (size_t i = 0; i < COUNT(BUILT_IN); i++)
        if (streq(name, BUILT_IN[i].name))
            return BUILT_IN[i].hosts(policy, hosts, error) < 0 ? fail_prefix(error, "@%s", name)
                                                               : 0;
    size_t before = hosts->count;
    cleanup_free char *prefix = xasprintf("%s=", name);
    STRV_FOREACH (member, &policy->groups.members)
        if (text_after(member, prefix))
            strv_add(hosts, text_after(member, prefix));
    if (hosts->count > before)
        return 0;
    cleanup_strv Strv names = {0};
    list_names(policy, &names);
    cleanup_free char *all = strv_join(&names, ", @");
    return fail(error, EINVAL, "there is no group @%.100s; the groups are @%s", name, all);
}

/* Expanding */

/* A policy is finished again for each call, and the sandbox's rules must not depend on when. */
static int remember_apt_hosts(Policy *policy, Error *error) {
    Groups *groups = &policy->groups;
    cleanup_strv Strv hosts = {0};
    TRY(group_hosts(policy, APT, &hosts, error));
    strv_clear(&groups->apt_hosts);
    strv_extend(&groups->apt_hosts, &hosts);
    free(groups->apt_image);
    groups->apt_image = hosts.count > 0 ? xstrdup(policy->image ?: "") : NULL;
    return 0;
}

static bool is_spoken_for(const Network *network, const Endpoint *at) {
    RuleSet set;
    network_rules_for(network, at, &set);
    bool found = set.count > 0;
    for (size_t i = 0; i < network->credential_count; i++)
        found |= credential_applies(&network->credentials[i], at);
    return found;
}

/* Whoever made an image chose its sources. So they lift no rule's methods or paths, get no
 * credential, and are never left to an upstream proxy to resolve. */
static void add_rules_of_image(Network *network, Rule rule) {
    uint16_t ports[2];
    rule.unlisted = true;
    for (size_t i = 0, count = rule_ports(&rule, ports); i < count; i++) {
        rule.where.port = ports[i];
        if (network->rule_count <= NET_RULES_MAX && !is_spoken_for(network, &rule.where))
            network_append_rule(network, &rule);
    }
}

/* What network_mark_unlisted() found for a request stays. */
static bool was_unlisted(const Network *before, const Endpoint *where) {
    for (const Rule *rule = before->rules; rule < before->rules + before->rule_count; rule++)
        if (rule->from_group && rule->unlisted && endpoint_equal(&rule->where, where))
            return true;
    return false;
}

static int add_group(Policy *policy, const char *name, const Network *before, Error *error) {
    Network *network = &policy->network;
    cleanup_strv Strv hosts = {0};
    if (streq(name, APT))
        TRY(remember_apt_hosts(policy, error));
    TRY(group_hosts(policy, name, &hosts, error));
    STRV_FOREACH (host, &hosts) {
        Rule rule = {.from_group = true};
        TRY(endpoint_parse_pattern(host, &rule.where, error));
        rule.unlisted = was_unlisted(before, &rule.where);
        if (streq(name, APT) && policy->image)
            add_rules_of_image(network, rule);
        else
            network_append_rule(network, &rule);
        if (network->rule_count > NET_RULES_MAX) {
            network_clear_rules(network);
            return fail(error, EINVAL, "with @%s there are more than %d rules", name,
                        NET_RULES_MAX);
        }
    }
    return 0;
}

int groups_expand(Policy *policy, Error *error) {
    Network *network = &policy->network;
    if (network->groups.count == 0)
        return 0;
    cleanup(network_clear) Network before = {0};
    network_copy(&before, network);
    network_clear_rules(network);
    strv_extend(&network->groups, &before.groups);
    for (size_t i = 0; i < before.rule_count; i++)
        if (!before.rules[i].from_group)
            network_append_rule(network, &before.rules[i]);
    STRV_FOREACH (name, &before.groups)
        TRY(add_group(policy, name, &before, error));
    return 0;
}

int groups_for_image(Policy *policy, const char *image, Policy **out, Error *error) {
    if (!strv_contains(&policy->network.groups, APT) || knows_apt_hosts(policy, image)) {
        *out = policy_ref(policy);
        return 0;
    }
    *out = policy_copy(policy);
    free((*out)->image);
    (*out)->image = xstrdup(image);
    return groups_expand(*out, error);
}

/* Hints */

static const char *first_member(const Strv *patterns, const Network *network, const Strv *targets) {
    STRV_FOREACH (target, targets) {
        Endpoint to, pattern;
        RuleSet set;
        if (endpoint_parse(target, &to, NULL) < 0)
            continue;
        network_rules_for(network, &to, &set);
        if (set.count > 0)
            continue;
        bool is_web = to.port == PORT_HTTP || to.port == PORT_HTTPS;
        STRV_FOREACH (text, patterns)
            if (endpoint_parse_pattern(text, &pattern, NULL) == 0 &&
                host_matches(pattern.host, to.host) &&
                (!to.port || (pattern.port ? pattern.port == to.port : is_web)))
                return target;
    }
    return NULL;
}

char *groups_hint(const Policy *policy, const Network *network, const Strv *refused) {
    cleanup_strv Strv names = {0}, sentences = {0};
    if (refused->count > 0)
        list_names(policy, &names);
    STRV_FOREACH (name, &names) {
        cleanup_strv Strv hosts = {0};
        const char *member;
        if (!strv_contains(&network->groups, name) &&
            group_hosts(policy, name, &hosts, &(Error){0}) == 0 &&
            (member = first_member(&hosts, network, refused)))
            strv_addf(&sentences,
                      "For %s and the rest of its group, add --allow @%s (network.allow).", member,
                      name);
    }
    return sentences.count > 0 ? strv_join(&sentences, " ") : NULL;
}
