/* A ProxyRequest goes through decide(), fetch_secrets(), dial() and ask_approval(), and waits for
 * one thing at a time. Secrets are fetched for each request, so a rotated one takes effect at once.
 */
#include "proxy/request.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "proxy/vault/vault.h"

#define REPORTED_PATH_MAX 1024
#define BASIC "Basic "

struct ProxyRequest {
    ProxySession *session;
    Attempt attempt;
    char *method, *target;
    bool dials;
    ProxyRequestDone *done;
    void *arg;
    Clearance clearance;
    size_t credential;    /* the next to consider */
    uint64_t credentials; /* those set, as bits */
    bool reported;
    struct event *start;
    Question *question;
    VaultRead *read;
    Dial *dial;
};

static char *reported_path(const char *target) {
    return target ? xmemdup(target, MIN(strcspn(target, "?"), REPORTED_PATH_MAX)) : NULL;
}

void report_attempt(ProxySession *session, const Attempt *attempt, NetOutcome outcome,
                    const char *reason) {
    cleanup_free char *path = reported_path(attempt->target);
    session_report(session,
                   &(Report){outcome, attempt->to, attempt->method, path, .reason = reason});
}

static void proxy_request_free(ProxyRequest *pending) {
    event_free(pending->start);
    question_cancel(pending->question);
    vault_read_cancel(pending->read);
    dial_cancel(pending->dial);
    socket_free(pending->clearance.dialled.socket);
    http_head_clear(&pending->clearance.fields);
    mask_clear(&pending->clearance.mask);
    free(pending->method);
    free(pending->target);
    free(pending);
}

void proxy_request_cancel(ProxyRequest *pending) {
    if (!pending)
        return;
    /* A cancelled request is still reported: a DNS lookup may have gone out already, and the name's
     * owner can see that. */
    Decision decision;
    network_decide(&pending->session->config.network, &pending->attempt, &decision);
    if (!pending->reported)
        report_attempt(pending->session, &pending->attempt,
                       decision.allowed ? NET_FAILED : NET_DENIED,
                       decision.allowed ? "the client went away first" : decision.reason);
    proxy_request_free(pending);
}

static void finish(ProxyRequest *pending, const Error *why) {
    if (why && !pending->reported)
        report_attempt(pending->session, &pending->attempt,
                       why->kind == ERROR_DENIED ? NET_DENIED : NET_FAILED, why->message);
    pending->done(pending->arg, &pending->clearance, why);
    proxy_request_free(pending);
}

static void on_approval(void *arg, const Error *why, const char *secret) {
    ProxyRequest *pending = arg;
    pending->question = NULL;
    finish(pending, why);
}

static void ask_approval(ProxyRequest *pending) {
    cleanup_free char *path = reported_path(pending->target);
    Report report = {
        .verdict = NET_ALLOWED,
        .to = pending->attempt.to,
        .method = pending->method,
        .path = path,
        .address = pending->clearance.dialled.address,
        .rule =
            (uint16_t)(pending->clearance.decision.rule - pending->session->config.network.rules),
        .credentials = pending->credentials,
    };
    pending->reported = true;
    pending->question = session_ask_approval(pending->session, &report, on_approval, pending);
}

static void on_dialled(void *arg, const Dialled *dialled, const Error *why) {
    ProxyRequest *pending = arg;
    pending->dial = NULL;
    pending->clearance.dialled = *dialled;
    if (why)
        finish(pending, why);
    else
        ask_approval(pending);
}

static void dial(ProxyRequest *pending) {
    ProxySession *session = pending->session;
    const Network *network = &session->config.network;
    const Decision *decision = &pending->clearance.decision;
    bool tls = pending->method && pending->attempt.tls;
    Error error;
    if (tls && !session->trust &&
        tls_client_context(network->ca_pem, &session->trust, &error) < 0) {
        finish(pending, &error);
        return;
    }
    DialSpec spec = {
        .to = pending->attempt.to,
        .pinned = decision->pin ? &decision->pin->address : NULL,
        .upstream = network->proxy,
        .named = !streq(decision->rule->where.host, "*") && !decision->rule->unlisted,
        .plain_http = pending->method && !tls,
        .tls = tls ? session->trust : NULL,
    };
    pending->dial = dial_start(session, &spec, on_dialled, pending);
}

/* Some services take the key as the user, with a token password or none. */
static void mask_login(Mask *mask, const char *login) {
    const char *password = strchr(login, ':') + 1;
    cleanup_free char *user = xmemdup(login, strcspn(login, ":"));
    mask_add(mask, password);
    if (strlen(user) > strlen(password))
        mask_add(mask, user);
}

char *credential_value(const Credential *credential, const char *secret, Mask *mask) {
    const char *format = credential->format, *slot = strstr(format, "{}");
    cleanup_free char *value =
        xasprintf("%.*s%s%s", (int)(slot - format), format, secret, slot + 2);
    if (!credential->unmasked) {
        /* A secret may bring its own scheme or user name, and a reply may leave that out. */
        mask_add(mask, secret);
        if (strchr(secret, ' '))
            mask_add(mask, strchr(secret, ' ') + 1);
        if (strncasecmp(value, BASIC, strlen(BASIC)) == 0 && strchr(secret, ':'))
            mask_login(mask, secret);
    }
    /* Base64 has no colon, so one shows that USER:PASSWORD is still to be encoded. */
    if (strncasecmp(format, BASIC, strlen(BASIC)) != 0 || !strchr(value, ':'))
        return TAKE(value);
    cleanup_buf Buf encoded = {0};
    base64_encode(&encoded, value + strlen(BASIC), strlen(value) - strlen(BASIC));
    mask_add(mask, buf_data(&encoded));
    return xasprintf(BASIC "%s", buf_data(&encoded));
}

static void fetch_secrets(ProxyRequest *pending);

static void on_secret(void *arg, const Error *why, const char *secret) {
    ProxyRequest *pending = arg;
    const Credential *credential =
        &pending->session->config.network.credentials[pending->credential];
    pending->question = NULL;
    pending->read = NULL;
    if (why) {
        Error error;
        cleanup_free char *source = credential_source_name(credential);
        error_set(&error, EIO, "cannot get the credential from %s: %s", source, why->message);
        finish(pending, &error);
        return;
    }
    cleanup_free char *value = credential_value(credential, secret, &pending->clearance.mask);
    http_set(&pending->clearance.fields, credential->header, value);
    pending->credentials |= (uint64_t)1 << pending->credential++;
    fetch_secrets(pending);
}

static void fetch_secrets(ProxyRequest *pending) {
    ProxySession *session = pending->session;
    const Network *network = &session->config.network;
    for (; pending->method && pending->credential < network->credential_count;
         pending->credential++) {
        const Credential *credential = &network->credentials[pending->credential];
        if (!credential_applies(credential, &pending->attempt.to))
            continue;
        if (credential->source == SOURCE_VAULT)
            pending->read = vault_read(session, pending->credential, on_secret, pending);
        else
            pending->question =
                session_ask_secret(session, pending->credential, on_secret, pending);
        return;
    }
    if (pending->dials)
        dial(pending);
    else
        ask_approval(pending);
}

static void decide(evutil_socket_t fd, short what, void *arg) {
    ProxyRequest *pending = arg;
    Decision *decision = &pending->clearance.decision;
    network_decide(&pending->session->config.network, &pending->attempt, decision);
    if (!decision->allowed) {
        Error denial;
        error_set_kind(&denial, ERROR_DENIED, "%s", decision->reason);
        finish(pending, &denial);
    } else if (decision->inspect && !pending->method) {
        /* Nothing is sent yet: each HTTP request on this connection is decided and audited by
         * itself. */
        finish(pending, NULL);
    } else {
        fetch_secrets(pending);
    }
}

ProxyRequest *proxy_request_start(ProxySession *session, const Attempt *attempt,
                                  const char *open_to, ProxyRequestDone *done, void *arg) {
    ProxyRequest *pending = NEW(ProxyRequest);
    *pending = (ProxyRequest){
        .session = session,
        .method = xstrdup(attempt->method),
        .target = xstrdup(attempt->target),
        .dials = !open_to,
        .done = done,
        .arg = arg,
        .start = event_new(session->proxy->base, -1, 0, decide, pending),
    };
    if (!pending->start)
        abort();
    pending->attempt = (Attempt){attempt->to, attempt->tls, pending->method, pending->target};
    if (open_to)
        snprintf(pending->clearance.dialled.address, ENDPOINT_TEXT_SIZE, "%s", open_to);
    event_active(pending->start, 0, 0);
    return pending;
}
