/* One request to Vault, on a connection of its own. Vault is the operator's choice, so it may have
 * any address and is dialled directly. Redirects are not followed: the token goes to VAULT_ADDR
 * and nowhere else. The proxy may open no Unix socket, so the engine connects to one for it. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "http/conn.h"
#include "proxy/core/dial.h"
#include "proxy/vault/vault.h"

#define CALL_MS 10000
#define REPLY_MAX MIB
#define FIRST_PAUSE_MS 250
#define ALL_PAUSES_MS 5000

struct VaultCall {
    ProxySession *session;
    VaultReplied *replied;
    void *arg;
    HttpHead request;
    Buf body, reply;
    bool by_socket;
    DialSpec spec;
    struct event *deadline, *retry;
    Error why; /* what the deadline reports */
    double paused_ms;

    /* Of the present try. */
    Question *question;
    Dial *dial;
    HttpConn *conn;
    int status;
    uint64_t retry_after_s;
};

static void end_try(VaultCall *call) {
    question_cancel(TAKE(call->question));
    dial_cancel(TAKE(call->dial));
    http_conn_free(TAKE(call->conn));
    buf_clear(&call->reply);
}

void vault_call_cancel(VaultCall *call) {
    if (!call)
        return;
    end_try(call);
    event_free(call->deadline);
    event_free(call->retry);
    SSL_CTX_free(call->spec.tls);
    http_head_clear(&call->request);
    buf_clear(&call->body);
    free(call);
}

static void finish(VaultCall *call, json_t *reply, const Error *why) {
    call->replied(call->arg, reply, why);
    vault_call_cancel(call);
}

static void set_timer(struct event *timer, double ms) {
    struct timeval time = timeval_of_ms(ms);
    if (!timer || event_add(timer, &time) < 0)
        abort();
}

static void on_head(void *arg, HttpHead *head) {
    VaultCall *call = arg;
    call->status = head->status;
    if (!text_to_u64(http_get(head, "Retry-After") ?: "", UINT32_MAX, &call->retry_after_s))
        call->retry_after_s = 0;
}

static void on_body(void *arg, const void *data, size_t size) {
    VaultCall *call = arg;
    if (buf_size(&call->reply) + size > REPLY_MAX)
        finish(call, NULL, &(Error){EFBIG, "Vault's answer is larger than 1 MiB"});
    else
        buf_add(&call->reply, data, size);
}

static void explain_status(const VaultCall *call, const json_t *reply, Error *why) {
    const char *said = json_c_string(json_array_get(json_object_get(reply, "errors"), 0));
    if (!said)
        said = call->status == 404 ? "no such secret (a path of KV version 2 has data/ in it)"
                                   : http_reason(call->status);
    cleanup_strv Strv words = {0};
    strv_split(&words, said, " \t\r\n");
    cleanup_free char *line = strv_join(&words, " ");
    bool refused = call->status == 403;
    bool unknown = strstr(line, "invalid token") || strstr(line, "invalid lease");
    bool lacks_token = refused && !http_get(&call->request, "X-Vault-Token");
    error_set(why,
              unknown   ? EKEYREVOKED
              : refused ? EACCES
                        : EIO,
              "Vault answered %d: %.300s%s", call->status, line,
              lacks_token ? " (no token was sent: VAULT_TOKEN and ~/.vault-token hold none)" : "");
}

/* A node that is behind the leader, over a quota, or sealed has done nothing, so asking again
 * cannot issue a second lease. After any other failure it could. */
static bool try_again_later(VaultCall *call) {
    double pause_ms = MAX(call->paused_ms + FIRST_PAUSE_MS, 1000.0 * (double)call->retry_after_s);
    if ((call->status != 412 && call->status != 429 && call->status != 503) ||
        call->paused_ms + pause_ms > ALL_PAUSES_MS)
        return false;
    call->paused_ms += pause_ms;
    end_try(call);
    event_del(call->deadline);
    set_timer(call->retry, pause_ms);
    return true;
}

static void on_end(void *arg) {
    VaultCall *call = arg;
    if (try_again_later(call))
        return;
    cleanup_json json_t *reply = NULL;
    /* The parser's own message could quote a secret. */
    bool parsed = json_parse(buf_data(&call->reply), buf_size(&call->reply), &reply, NULL) == 0;
    Error why = {0};
    if (call->status / 100 != 2)
        explain_status(call, reply, &why);
    else if (!parsed && buf_size(&call->reply) > 0)
        error_set(&why, EPROTO, "Vault's answer is not JSON");
    finish(call, why.code ? NULL : reply, why.code ? &why : NULL);
}

static void on_closed(void *arg, const Error *cause) {
    Error why;
    error_set(&why, ECONNRESET, "Vault did not answer: %s", cause ? cause->message : "it hung up");
    finish(arg, NULL, &why);
}

static void on_dialled(void *arg, const Dialled *dialled, const Error *why) {
    static const HttpHandler handler = {
        .head = on_head, .body = on_body, .end = on_end, .closed = on_closed};
    VaultCall *call = arg;
    call->dial = NULL;
    if (why) {
        finish(call, NULL, why);
        return;
    }
    call->conn =
        http_conn_new(dialled->socket, &(HttpOptions){.role = HTTP_CLIENT}, &handler, call);
    http_send_head(call->conn, &call->request);
    http_send_body(call->conn, buf_data(&call->body), buf_size(&call->body));
    http_send_end(call->conn);
}

static void on_socket(void *arg, const Error *why, int fd) {
    VaultCall *call = arg;
    call->question = NULL;
    on_dialled(call, &(Dialled){.socket = why ? NULL : socket_new(call->session->proxy->base, fd)},
               why);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg) {
    VaultCall *call = arg;
    finish(call, NULL, &call->why);
}

static void start_try(evutil_socket_t fd, short what, void *arg) {
    VaultCall *call = arg;
    set_timer(call->deadline, CALL_MS);
    if (!call->by_socket)
        call->dial = dial_start(call->session, &call->spec, on_dialled, call);
    else if (call->session->proxy->link)
        call->question = session_ask_vault_socket(call->session, on_socket, call);
    else
        finish(call, NULL, &(Error){ESHUTDOWN, "only hutch can open Vault's socket, and it ended"});
}

static int prepare(VaultCall *call, const char *token, const char *path, Error *error) {
    const SessionConfig *config = &call->session->config;
    Url url;
    if (!config->vault_address[0])
        return fail(error, EINVAL, "VAULT_ADDR is not set");
    call->by_socket = text_after(config->vault_address, VAULT_SOCKET_SCHEME);
    if (url_parse(call->by_socket ? "http://localhost" : config->vault_address, &url, error) < 0)
        return fail_prefix(error, "VAULT_ADDR");
    call->spec = (DialSpec){.to = url.endpoint, .trusted = true};
    if (url.tls)
        TRY(tls_client_context(config->vault_ca_pem[0] ? config->vault_ca_pem
                                                       : config->network.ca_pem,
                               &call->spec.tls, error));
    char host[ENDPOINT_TEXT_SIZE], nonce[33];
    bool has_body = buf_size(&call->body) > 0;
    call->request = (HttpHead){
        .method = xstrdup(has_body ? "PUT" : "GET"),
        .target = xasprintf("%s%sv1/%s", url.rest, text_ends_with(url.rest, "/") ? "" : "/", path),
        .length = has_body ? (int64_t)buf_size(&call->body) : HTTP_NO_BODY,
        .close = true,
    };
    http_add(&call->request, "Host",
             endpoint_format(&url.endpoint, url.tls ? PORT_HTTPS : PORT_HTTP, host));
    http_add(&call->request, "X-Vault-Request", "true");
    /* Vault Proxy's cache answers identical requests with one lease, which sandboxes would share.
     */
    random_hex(nonce, sizeof nonce);
    http_add(&call->request, "X-Correlation-Id", nonce);
    if (token)
        http_add(&call->request, "X-Vault-Token", token);
    if (config->vault_namespace[0] &&
        !http_add(&call->request, "X-Vault-Namespace", config->vault_namespace))
        return fail(error, EINVAL, "VAULT_NAMESPACE holds a control character");
    return 0;
}

VaultCall *vault_call(ProxySession *session, const char *token, const char *path,
                      const json_t *body, VaultReplied *replied, void *arg) {
    VaultCall *call = NEW(VaultCall);
    *call = (VaultCall){
        .session = session,
        .replied = replied,
        .arg = arg,
        .deadline = evtimer_new(session->proxy->base, on_deadline, call),
        .retry = evtimer_new(session->proxy->base, start_try, call),
        .why = {ETIMEDOUT, "Vault did not answer in 10 s"},
    };
    if (body)
        json_append(&call->body, body, 0);
    set_timer(prepare(call, token, path, &call->why) < 0 ? call->deadline : call->retry, 0);
    return call;
}
