/* sdk/python/hutch/tools.json has the fixed words and the caps, for the Python SDK's tools too.
 * What depends on the policy and the host is added here, so that a model is told the limits that it
 * will really meet. */
#include <inttypes.h>

#include "base/alloc.h"
#include "server/core/json_field.h"
#include "server/mcp/tool.h"

static const unsigned char TOOLS[] = {
#include "tools.json.inc"
};

static json_t *load_file(void) {
    return json_loadb((const char *)TOOLS, sizeof TOOLS, 0, NULL);
}

/* A part of the file that is only ever read, and so is kept. */
static const json_t *fixed_part(const char *name) {
    static json_t *file;
    file = file ?: load_file();
    return json_object_get(file, name);
}

size_t catalog_cap(const char *name) {
    const json_t *cap = json_object_get(fixed_part("caps"), name);
    if (!json_is_integer(cap))
        abort();
    return json_integer_value(cap);
}

static json_t *properties_of(const json_t *tool) {
    return json_object_get(json_object_get(tool, "inputSchema"), "properties");
}

/* By name, with the arguments that this peer may use. */
static json_t *load_tools(const McpPeer *peer) {
    cleanup_json json_t *file = load_file();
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
        TRY(json_field_require(arguments, json_string_value(json_array_get(required, i)), error));
    return 0;
}

/* Each {} in the phrase stands for the next of `values`. */
static void add_phrase(Buf *text, const char *name, char *const *values) {
    const char *rest = json_text_at(fixed_part("phrases"), name);
    put_u8(text, ' ');
    for (const char *gap; values && (gap = strstr(rest, "{}")); rest = gap + 2)
        buf_printf(text, "%.*s%s", (int)(gap - rest), rest, *values++);
    buf_add_text(text, rest);
}

/* A list is cut between items, and says so. */
static void add_list(Buf *text, const char *phrase, const Strv *items) {
    cleanup_buf Buf list = {0};
    size_t count = 0, limit = catalog_cap("list_bytes");
    for (; count < items->count && buf_size(&list) < limit; count++)
        buf_printf(&list, "%s%s", count ? ", " : "", items->items[count]);
    if (count < items->count)
        buf_printf(&list, " and %zu more", items->count - count);
    if (count > 0)
        add_phrase(text, phrase, (char *[]){(char *)buf_data(&list)});
}

static void describe_resources(Buf *text, const Policy *policy) {
    cleanup_free char *timeout = xasprintf("%g", policy->timeout_s);
    cleanup_strv Strv amounts = {0};
    if (policy->timeout_s > 0)
        add_phrase(text, "timeout", &timeout);
    strv_addf(&amounts, "%" PRIu64, policy->memory_mb);
    strv_addf(&amounts, "%g", policy->cpus);
    strv_addf(&amounts, "%" PRIu64, policy->processes);
    strv_addf(&amounts, "%" PRIu64, policy->disk_mb);
    add_phrase(text, "resources", amounts.items);
    add_phrase(text, "cwd", &policy->cwd);
    if (policy->project)
        add_phrase(text, "project", &policy->project);
    if (policy->writable_root)
        add_phrase(text, "writable_root", NULL);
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
    add_list(text, "hosts", &hosts);
    if (hosts.count == 0)
        add_phrase(text, "no_hosts", NULL);
    return hosts.count > 0;
}

/* Returns whether the code can affect anything outside the sandbox. */
static bool describe_limits(Buf *text, const Policy *policy) {
    cleanup_strv Strv mounts = {0};
    bool writes_host = false;
    describe_resources(text, policy);
    for (size_t i = 0; i < policy->mount_count; i++) {
        const Mount *mount = &policy->mounts[i];
        strv_addf(&mounts, "%s (%s)", mount->target,
                  mount->writable || mount->is_project ? "writable" : "read-only");
        writes_host |= mount->writable;
    }
    add_list(text, "mounts", &mounts);
    if (mounts.count == 0)
        add_phrase(text, "no_mounts", NULL);
    if (policy->restrict_commands)
        add_list(text, "commands", &policy->commands);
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
    add_list(text, "languages", &present);
    add_list(text, "persistent", &persistent);
    if (!strv_contains(&ceiling->packages, "*"))
        add_list(text, "packages", &ceiling->packages);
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
    if (!peer->service->config->ceiling->policy->project)
        json_object_del(tools, "changes");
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
