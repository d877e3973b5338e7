/* tools.json has the fixed words. What depends on the policy and the host is added here, so that a
 * model is told the limits that it will really meet. */
#include <inttypes.h>

#include "base/alloc.h"
#include "server/mcp/tool.h"
#include "server/members.h"

#define DESCRIBED_LIST_MAX 2000

static const unsigned char TOOLS[] = {
#include "tools.json.inc"
};

static json_t *properties_of(const json_t *tool) {
    return json_object_get(json_object_get(tool, "inputSchema"), "properties");
}

/* By name, with the arguments that this peer may use. */
static json_t *load_tools(const McpPeer *peer) {
    cleanup_json json_t *file = json_loadb((const char *)TOOLS, sizeof TOOLS, 0, NULL);
    json_t *tools = json_object_get(file, "tools"), *tool;
    const char *name;
    json_object_foreach (tools, name, tool) {
        json_object_set_new(tool, "name", json_string(name));
        if (peer->http)
            json_object_set(properties_of(tool), "sandbox_id", json_object_get(file, "sandbox_id"));
        if (streq(name, "run_code") || streq(name, "run_command"))
            json_object_set(tool, "outputSchema", json_object_get(file, "run_result"));
        if (streq(name, "run_code") && peer->service->config->ceiling->packages.count > 0)
            json_object_set(properties_of(tool), "packages", json_object_get(file, "packages"));
    }
    return json_incref(tools);
}

int catalog_check_arguments(const McpPeer *peer, const char *tool, const json_t *arguments,
                            Error *error) {
    cleanup_json json_t *tools = load_tools(peer);
    const json_t *schema = json_object_get(json_object_get(tools, tool), "inputSchema");
    const json_t *required = json_object_get(schema, "required");
    cleanup_strv Strv known = {0};
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(schema, "properties"), name, value)
        strv_add(&known, name);
    if (known.count == 0 && json_object_size(arguments) > 0)
        return fail(error, EINVAL, "%s takes no arguments", tool);
    if (known.count > 0)
        TRY(json_check_keys(arguments, (const char *const *)known.items, error));
    for (size_t i = 0; i < json_array_size(required); i++)
        TRY(member_require(arguments, json_string_value(json_array_get(required, i)), error));
    return 0;
}

/* A list is cut between items, and says so. */
static void add_list(Buf *text, const char *before, const Strv *items, const char *after) {
    cleanup_buf Buf list = {0};
    size_t count = 0;
    for (; count < items->count && buf_size(&list) < DESCRIBED_LIST_MAX; count++)
        buf_printf(&list, "%s%s", count ? ", " : "", items->items[count]);
    if (count < items->count)
        buf_printf(&list, " and %zu more", items->count - count);
    if (count > 0)
        buf_printf(text, " %s %s%s", before, buf_data(&list), after);
}

/* Returns whether there is any. */
static bool describe_network(Buf *text, const Policy *policy) {
    cleanup_json json_t *all = policy_to_json(policy, POLICY_REDACTED);
    const json_t *rules = json_object_get(json_object_get(all, "network"), "allow");
    cleanup_strv Strv hosts = {0};
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        const char *host = json_string_value(json_object_get(rule, "host") ?: rule) ?: "";
        strv_add(&hosts, streq(host, "*") ? "any public host" : host);
    }
    add_list(text, "The network reaches only", &hosts, ".");
    if (hosts.count == 0)
        buf_add_text(text, " There is no network.");
    return hosts.count > 0;
}

/* Returns whether the code can affect anything outside the sandbox. */
static bool describe_limits(Buf *text, const Policy *policy) {
    cleanup_strv Strv mounts = {0};
    bool writes_host = false;
    if (policy->timeout_s > 0)
        buf_printf(text, " A call is stopped after %g seconds.", policy->timeout_s);
    buf_printf(text,
               " The sandbox has %" PRIu64 " MB of memory, %g CPU, %" PRIu64
               " processes and %" PRIu64 " MB for files. Code starts in %s.",
               policy->memory_mb, policy->cpus, policy->processes, policy->disk_mb, policy->cwd);
    for (size_t i = 0; i < policy->mount_count; i++) {
        const Mount *mount = &policy->mounts[i];
        strv_addf(&mounts, "%s (%s)", mount->target, mount->writable ? "writable" : "read-only");
        writes_host |= mount->writable;
    }
    add_list(text, "Of the user's files it sees only", &mounts, ".");
    if (mounts.count == 0)
        buf_add_text(text, " It sees none of the user's files.");
    if (policy->restrict_commands)
        add_list(text, "The only programs allowed are", &policy->commands, ".");
    return describe_network(text, policy) || writes_host;
}

static json_t *describe_languages(Buf *text, const Service *service) {
    const Ceiling *ceiling = service->config->ceiling;
    cleanup_strv Strv present = {0}, persistent = {0};
    const Language *language;
    for (size_t i = 0; (language = language_at(service->engine->languages, i)); i++) {
        Runtime runtime = {0};
        Error error;
        /* A module is binary, which the string `code` cannot carry. */
        if (!language->is_module &&
            runtime_for_language(language, NULL, ceiling->policy, &runtime, &error) == 0) {
            strv_add(&present, language->name);
            if (language->driver)
                strv_add(&persistent, language->name);
        }
        runtime_clear(&runtime);
    }
    add_list(text, "Languages:", &present, ".");
    add_list(text, "Variables persist between calls in", &persistent, ".");
    if (!strv_contains(&ceiling->packages, "*"))
        add_list(text, "`packages` may name only", &ceiling->packages, ".");
    return json_from_strv(&present);
}

static void complete(json_t *tool, const McpPeer *peer, bool has_languages) {
    cleanup_buf Buf text = {0};
    buf_add_text(&text, json_string_value(json_object_get(tool, "description")));
    if (has_languages)
        json_object_set_new(json_object_get(properties_of(tool), "language"), "enum",
                            describe_languages(&text, peer->service));
    bool open_world = describe_limits(&text, peer->service->config->ceiling->policy);
    json_object_set_new(tool, "description", json_from_text(buf_data(&text)));
    json_object_set_new(tool, "annotations", json_pack("{sb}", "openWorldHint", open_world));
}

json_t *catalog_tools(const McpPeer *peer) {
    cleanup_json json_t *tools = load_tools(peer);
    json_t *list = json_array(), *tool;
    const char *name;
    complete(json_object_get(tools, "run_code"), peer, true);
    complete(json_object_get(tools, "run_command"), peer, false);
    json_object_foreach (tools, name, tool)
        json_array_append(list, tool);
    return list;
}

json_t *catalog_instructions(const McpPeer *peer) {
    if (!peer->http)
        return json_string("These tools share one isolated Linux sandbox, which keeps its files "
                           "and variables until it is reset or this connection ends.");
    return json_sprintf("These tools work in isolated Linux sandboxes. A call without sandbox_id "
                        "starts a new one and returns its id. Pass that id to later calls to keep "
                        "its files and variables. A sandbox ends %g seconds after its last call.",
                        peer->service->config->ttl_s);
}
