#include "server/mcp/revision.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/text.h"

#define META "io.modelcontextprotocol/"
#define STATELESS "2026-07-28"
#define CACHE_MS 60000

/* Newest first. */
static const char *const WITH_HANDSHAKE[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                             "2024-11-05"};

static const char *find_handshake(const char *name) {
    for (size_t i = 0; name && i < COUNT(WITH_HANDSHAKE); i++)
        if (streq(name, WITH_HANDSHAKE[i]))
            return WITH_HANDSHAKE[i];
    return NULL;
}

const char *revision_negotiate(const char *asked) {
    return find_handshake(asked) ?: WITH_HANDSHAKE[0];
}

json_t *revision_list(void) {
    json_t *list = json_pack("[s]", STATELESS);
    for (size_t i = 0; i < COUNT(WITH_HANDSHAKE); i++)
        json_array_append_new(list, json_string(WITH_HANDSHAKE[i]));
    return list;
}

json_t *server_info(void) {
    return json_pack("{ss ss}", "name", "hutch", "version", HUTCH_VERSION);
}

void revision_complete(json_t *result, bool cacheable) {
    json_object_set_new(result, "resultType", json_string("complete"));
    json_object_set_new(result, "_meta", json_pack("{so}", META "serverInfo", server_info()));
    if (cacheable)
        json_object_update_new(result,
                               json_pack("{ss si}", "cacheScope", "private", "ttlMs", CACHE_MS));
}

/* A value that a header cannot carry comes as =?base64?...?= */
static bool header_is(const HttpHead *head, const char *name, const json_t *value) {
    const char *given = http_get(head, name), *wanted = json_c_string(value);
    if (!wanted || http_count(head, name) != 1)
        return false;
    const char *encoded = text_after(given, "=?base64?");
    if (!encoded || !text_ends_with(encoded, "?="))
        return streq(given, wanted);
    /* Only the padded, standard form counts, so that a proxy cannot read it another way. */
    cleanup_buf Buf expected = {0};
    base64_encode(&expected, wanted, strlen(wanted));
    buf_add_text(&expected, "?=");
    return streq(encoded, buf_data(&expected));
}

/* A proxy routes by these headers, so they must say what the body says. */
static const char *find_mismatch(const HttpHead *head, const json_t *request,
                                 const json_t *version) {
    const json_t *method = json_object_get(request, "method");
    const json_t *params = json_object_get(request, "params");
    const json_t *name = json_object_get(params, "name");
    const json_t *sandbox = json_object_get(json_object_get(params, "arguments"), "sandbox_id");
    if (!header_is(head, "MCP-Protocol-Version", version))
        return "MCP-Protocol-Version";
    if (!header_is(head, "Mcp-Method", method))
        return "Mcp-Method";
    if (name && streq(json_string_value(method), "tools/call") &&
        !header_is(head, "Mcp-Name", name))
        return "Mcp-Name";
    bool names_sandbox = json_is_string(sandbox) && streq(json_string_value(method), "tools/call");
    if ((names_sandbox || http_get(head, "Mcp-Param-Sandbox-Id")) &&
        !header_is(head, "Mcp-Param-Sandbox-Id", sandbox))
        return "Mcp-Param-Sandbox-Id";
    return NULL;
}

static json_t *refuse_version(const json_t *id, const char *asked) {
    json_t *response = mcp_error(id, RPC_BAD_VERSION, "Unsupported protocol version");
    json_object_set_new(
        json_object_get(response, "error"), "data",
        json_pack("{so so}", "supported", revision_list(), "requested", json_from_text(asked)));
    return response;
}

json_t *revision_check(const McpPeer *peer, const json_t *request, bool *stateless) {
    const json_t *id = json_object_get(request, "id");
    const json_t *meta = json_object_get(json_object_get(request, "params"), "_meta");
    const json_t *version = json_object_get(meta, META "protocolVersion");
    const char *method = json_string_value(json_object_get(request, "method"));
    const char *header = peer->http ? http_get(peer->http, "MCP-Protocol-Version") : NULL;
    /* A client that opens with a handshake may name its newest revision in the header, and must
     * still be offered an older one. */
    bool by_header = header && !find_handshake(header) && !streq(method, "initialize");
    *stateless = by_header || streq(method, "server/discover") ||
                 (version && !find_handshake(json_c_string(version)));
    if (!*stateless)
        return NULL;
    if (!version && header && !streq(header, STATELESS) && !find_handshake(header))
        return refuse_version(id, header);
    if (!json_c_string(version) ||
        !json_is_object(json_object_get(meta, META "clientCapabilities")))
        return mcp_error(id, RPC_INVALID_PARAMS,
                         "params._meta must hold " META "protocolVersion and " META
                         "clientCapabilities");
    const char *mismatch = peer->http ? find_mismatch(peer->http, request, version) : NULL;
    if (mismatch) {
        cleanup_free char *message =
            xasprintf("the %s header is missing or does not match the body", mismatch);
        return mcp_error(id, RPC_HEADER_MISMATCH, message);
    }
    if (!streq(json_string_value(version), STATELESS))
        return refuse_version(id, json_string_value(version));
    return NULL;
}
