/* `hutch policy check`: the proxy's own decision function, asked about one URL. It opens no
 * connection, looks up no name and reads no secret. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/common/cli.h"
#include "cli/common/subcommand.h"
#include "policy/groups.h"
#include "run/result.h"

/* A URL is a request. HOST:PORT, alone or after another scheme, is a bare connection. */
static int parse_attempt(const char *text, const char *method, Attempt *attempt, char **target,
                         Error *error) {
    const char *after_scheme = strstr(text, "://");
    if (!after_scheme || (strncasecmp(text, "http", 4) != 0 && strncasecmp(text, "ws", 2) != 0)) {
        const char *start = after_scheme ? after_scheme + 3 : text;
        cleanup_free char *authority =
            xmemdup(start, after_scheme ? strcspn(start, "/") : strlen(start));
        TRY(endpoint_parse(authority, &attempt->to, error));
        return attempt->to.port ? 0 : fail(error, EINVAL, "give an http(s) URL, or HOST:PORT");
    }
    Url url;
    TRY(url_parse(text, &url, error));
    *target =
        xasprintf("%s%.*s", url.rest[0] == '/' ? "" : "/", (int)strcspn(url.rest, "#"), url.rest);
    *attempt = (Attempt){url.endpoint, url.tls, method, *target};
    return 0;
}

static json_t *credentials_for(const Network *network, const Endpoint *to) {
    cleanup_json json_t *all = network_credentials_json(network);
    json_t *applied = json_array();
    for (size_t i = 0; i < network->credential_count; i++)
        if (credential_applies(&network->credentials[i], to))
            json_array_append(applied, json_array_get(all, i));
    return applied;
}

static json_t *explain(const Network *network, const Attempt *attempt, const Decision *decision) {
    char name[ENDPOINT_TEXT_SIZE], pinned[ENDPOINT_TEXT_SIZE];
    return json_pack(
        "{sb ss so so? sb ss? so}", "allowed", decision->allowed, "target",
        endpoint_format(&attempt->to, 0, name), "reason",
        json_from_text(decision->allowed ? NULL : decision->reason), "rule",
        decision->rule ? rule_to_json(decision->rule) : NULL, "inspected", decision->inspect,
        "pinned_to", decision->pin ? endpoint_format(&decision->pin->address, 0, pinned) : NULL,
        "credentials", decision->allowed ? credentials_for(network, &attempt->to) : json_array());
}

static void suggest_group(const Policy *policy, const Endpoint *to, Decision *refusal) {
    char name[ENDPOINT_TEXT_SIZE];
    cleanup_strv Strv refused = {0};
    strv_add(&refused, endpoint_format(to, 0, name));
    cleanup_free char *hint = groups_hint(policy, &policy->network, &refused);
    size_t used = strlen(refusal->reason);
    if (hint)
        snprintf(refusal->reason + used, sizeof refusal->reason - used, " %s", hint);
}

static void print_allowed(const json_t *facts) {
    cleanup_buf Buf rule = {0};
    json_append(&rule, json_object_get(facts, "rule"), JSON_ENSURE_ASCII);
    printf("allowed: %s, by the rule %s\n", json_text_at(facts, "target"), buf_data(&rule));
    if (*json_text_at(facts, "pinned_to"))
        printf("address: pinned to %s\n", json_text_at(facts, "pinned_to"));
    else
        puts("address: checked on connecting; a private or otherwise special one is refused");
    puts(json_is_true(json_object_get(facts, "inspected"))
             ? "traffic: the proxy terminates TLS and judges each request"
             : "traffic: TLS is not decrypted");
    const json_t *credentials = json_object_get(facts, "credentials");
    for (size_t i = 0; i < json_array_size(credentials); i++) {
        const json_t *credential = json_array_get(credentials, i);
        cleanup_free char *from = text_escape(json_text_at(credential, "from"));
        printf("credential: %s, from %s\n", json_text_at(credential, "header"), from);
    }
}

int policy_check_main(int argc, char **argv, Error *error) {
    const char *method = "GET";
    bool as_json = false;
    cleanup(policy_unref_p) Policy *policy = policy_new();
    cleanup(command_line_clear) CommandLine line = {
        .usage = "hutch policy check [POLICY] [-X METHOD] [--json] (URL | HOST:PORT)",
        .summary = "Says whether a sandbox could reach URL, and why. Exits with 126 if not.",
        .flags =
            (const Flag[]){
                {"method", 'X', "METHOD", "the request's method (default GET)", .string = &method},
                {"json", 0, NULL, "print the decision as JSON", .on = &as_json},
                {0},
            },
        .policy = policy,
    };
    int parsed = subcommand_parse(&line, 1, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    if (!method_is_valid(method))
        return fail(error, EINVAL, "--method: expected a method in capitals, such as POST");
    Attempt attempt = {0};
    cleanup_free char *target = NULL;
    if (parse_attempt(line.words.items[0], method, &attempt, &target, error) < 0)
        return fail_prefix(error, "%.200s", line.words.items[0]);

    cleanup(image_close_p) Image *image = NULL;
    if (policy->image && strv_contains(&policy->network.groups, "apt"))
        TRY(image_open(policy->image, &image, error));

    Decision decision;
    network_decide(&policy->network, &attempt, &decision);
    if (!decision.allowed)
        suggest_group(policy, &attempt.to, &decision);
    cleanup_json json_t *facts = explain(&policy->network, &attempt, &decision);
    cleanup_buf Buf text = {0};
    json_append(&text, facts, JSON_INDENT(2));
    if (as_json)
        puts(buf_data(&text));
    else if (decision.allowed)
        print_allowed(facts);
    else
        printf("denied: %s\n", decision.reason);
    return decision.allowed ? 0 : EXIT_DENIED;
}
