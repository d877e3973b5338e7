/* A server's token opens the control routes. A sandbox's routes take that sandbox's own tokens, or
 * for one file a signature made with them. */
#include "server/e2b/access.h"

#include <sha2.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/text.h"
#include "http/url.h"
#include "server/e2b/account.h"
#include "server/e2b/lifecycle.h"

/* Those of E2B's own agents inside a sandbox, whose part we play. */
#define PORT_ENVD "49983"
#define PORT_CODE "49999"

static bool refuse(Call *call, const char *reason) {
    call_refuse(call, 401, "", "%s", reason);
    return false;
}

bool e2b_authenticate_key(Call *call) {
    call->tenant = call_tenant_of(call, http_get(&call->head, API_KEY_FIELD));
    return call->tenant || refuse(call, "E2B_API_KEY must be one of this server's tokens");
}

static bool has_token(const Call *call, const json_t *notes) {
    return e2b_holds_token(call, ACCESS_TOKEN_FIELD, notes, "access_token") ||
           (text_after(call->path, "/contexts") &&
            e2b_holds_token(call, TRAFFIC_TOKEN_FIELD, notes, "traffic_token"));
}

static void hash_text(SHA2_CTX *hash, const char *text) {
    SHA256Update(hash, (const uint8_t *)text, strlen(text));
}

/* A signed URL does not name its sandbox, so each is tried. The part of the hash whose length the
 * client chooses is worked out once. */
static E2bSandbox *find_signer(const Call *call, const Buf *signature, const char *expiry) {
    cleanup_free char *path = url_query_get(call->query, "path");
    cleanup_free char *user = url_query_get(call->query, "username");
    const char *const parts[] = {
        path ?: "", streq(call->route->method, "GET") ? ":read:" : ":write:", user ?: "", ":"};
    SHA2_CTX start;
    SHA256Init(&start);
    for (size_t i = 0; i < COUNT(parts); i++)
        hash_text(&start, parts[i]);
    const Box *box;
    TAILQ_FOREACH (box, &call->service->boxes, link) {
        E2bSandbox *e2b = e2b_sandbox_of(box);
        uint8_t expected[SHA256_DIGEST_LENGTH];
        SHA2_CTX hash = start;
        if (!e2b)
            continue;
        hash_text(&hash, json_text_at(box->notes, "access_token"));
        hash_text(&hash, expiry ? ":" : "");
        hash_text(&hash, expiry ?: "");
        SHA256Final(expected, &hash);
        if (buf_size(signature) == sizeof expected &&
            secret_equal(buf_data(signature), expected, sizeof expected))
            return e2b;
    }
    return NULL;
}

static E2bSandbox *e2b_sandbox_by_signature(Call *call) {
    cleanup_free char *given = url_query_get(call->query, "signature");
    cleanup_free char *expiry = url_query_get(call->query, "signature_expiration");
    cleanup_buf Buf signature = {0};
    const char *encoded = given ? text_after(given, "v1_") : NULL;
    uint64_t deadline = UINT64_MAX;
    E2bSandbox *e2b = NULL;
    if (!encoded || !base64_decode(&signature, encoded, strlen(encoded)))
        refuse(call, "send the sandbox's id and access token, or use a signed URL");
    else if (expiry && (strlen(expiry) > 20 || !text_to_u64(expiry, INT64_MAX, &deadline) ||
                        (double)deadline < clock_unix()))
        refuse(call, "signature is already expired");
    else if (!(e2b = find_signer(call, &signature, expiry)))
        refuse(call, "the signature is not that of any running sandbox");
    return e2b;
}

/* To a call without its token, one that is saved is as good as gone. */
static void refuse_absent(Call *call, const char *id, Error *why) {
    cleanup(snapshot_unref_p) Snapshot *saved = NULL;
    Tenant *owner = NULL;
    if (e2b_saved_find(call->service, &owner, id, &saved, &(Error){0}) == 0 &&
        has_token(call, json_object_get(saved->record, "notes")))
        e2b_wake_saved(call->service, owner, saved, why);
    e2b_fail(call, why);
}

static E2bSandbox *e2b_sandbox_by_token(Call *call, const char *id) {
    E2bSandbox *e2b;
    Error error;
    if (e2b_sandbox_find(call->service, NULL, id, &e2b, &error) < 0)
        refuse_absent(call, id, &error);
    else if (!has_token(call, e2b->box->notes))
        refuse(call, "the access token is not this sandbox's");
    else
        return e2b;
    return NULL;
}

/* Older clients leave the id out of some calls, and send only the token. NULL if it is nobody's. */
static const char *id_by_token(const Call *call) {
    const Box *box;
    TAILQ_FOREACH (box, &call->service->boxes, link)
        if (e2b_sandbox_of(box) &&
            e2b_holds_token(call, ACCESS_TOKEN_FIELD, box->notes, "access_token"))
            return sandbox_id(box->sandbox);
    return NULL;
}

static int check_port(const Call *call, Error *error) {
    const char *port = http_get(&call->head, "E2b-Sandbox-Port");
    if (port && !streq(port, PORT_ENVD) && !streq(port, PORT_CODE))
        return e2b_not_offered("a sandbox's ports by E2b-Sandbox-Port",
                               "use the host that getHost() gives", error);
    return 0;
}

bool e2b_authenticate_sandbox(Call *call) {
    const char *id = http_get(&call->head, SANDBOX_ID_FIELD);
    if (!id && http_get(&call->head, ACCESS_TOKEN_FIELD))
        id = id_by_token(call) ?: "";
    E2bSandbox *e2b = id ? e2b_sandbox_by_token(call, id) : e2b_sandbox_by_signature(call);
    Error error;
    if (!e2b)
        return false;
    call->tenant = e2b->box->tenant;
    call_set_id(call, sandbox_id(e2b->box->sandbox));
    if (check_port(call, &error) == 0 && e2b_account_of(call, e2b, &(E2bAccount){0}, &error) == 0 &&
        e2b_wake(e2b, &error) == 0)
        return true;
    e2b_fail(call, &error);
    return false;
}
