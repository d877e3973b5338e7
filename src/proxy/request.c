/* An Errand goes through decide(), fetch_secrets(), dial() and ask_leave(), and waits for one thing
 * at a time. Secrets are fetched for each request, so a rotated one takes effect at once. */
#include "proxy/request.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "proxy/vault.h"

#define REPORTED_PATH_MAX 1024
#define BASIC "Basic "

struct Errand {
    Session *session;
    Attempt attempt;
    char *method, *target;
    bool dials;
    ErrandDone *done;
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

void report_attempt(Session *session, const Attempt *attempt, Verdict verdict, const char *reason) {
    cleanup_free char *path = reported_path(attempt->target);
    session_report(session,
                   &(Report){verdict, attempt->to, attempt->method, path, .reason = reason});
}

static void errand_free(Errand *errand) {
    event_free(errand->start);
    question_cancel(errand->question);
    vault_read_cancel(errand->read);
    dial_cancel(errand->dial);
    socket_free(errand->clearance.dialled.socket);
    http_head_clear(&errand->clearance.fields);
    mask_clear(&errand->clearance.mask);
    free(errand->method);
    free(errand->target);
    free(errand);
}

void errand_cancel(Errand *errand) {
    if (!errand)
        return;
    /* A lookup may have gone out already, and even that tells the name's owner something. */
    Decision decision;
    network_decide(&errand->session->config.network, &errand->attempt, &decision);
    if (!errand->reported)
        report_attempt(errand->session, &errand->attempt,
                       decision.allowed ? VERDICT_FAILED : VERDICT_DENIED,
                       decision.allowed ? "the client went away first" : decision.reason);
    errand_free(errand);
}

static void finish(Errand *errand, const Error *why) {
    if (why && !errand->reported)
        report_attempt(errand->session, &errand->attempt,
                       why->code == EPERM ? VERDICT_DENIED : VERDICT_FAILED, why->message);
    errand->done(errand->arg, &errand->clearance, why);
    errand_free(errand);
}

static void on_leave(void *arg, const Error *why, const char *secret) {
    Errand *errand = arg;
    errand->question = NULL;
    finish(errand, why);
}

static void ask_leave(Errand *errand) {
    cleanup_free char *path = reported_path(errand->target);
    Report report = {
        .verdict = VERDICT_ALLOWED,
        .to = errand->attempt.to,
        .method = errand->method,
        .path = path,
        .address = errand->clearance.dialled.address,
        .rule = (uint16_t)(errand->clearance.decision.rule - errand->session->config.network.rules),
        .credentials = errand->credentials,
    };
    errand->reported = true;
    errand->question = session_ask_leave(errand->session, &report, on_leave, errand);
}

static void on_dialled(void *arg, const Dialled *dialled, const Error *why) {
    Errand *errand = arg;
    errand->dial = NULL;
    errand->clearance.dialled = *dialled;
    if (why)
        finish(errand, why);
    else
        ask_leave(errand);
}

static void dial(Errand *errand) {
    Session *session = errand->session;
    const Network *network = &session->config.network;
    const Decision *decision = &errand->clearance.decision;
    bool tls = errand->method && errand->attempt.tls;
    Error error;
    if (tls && !session->trust &&
        tls_client_context(network->ca_pem, &session->trust, &error) < 0) {
        finish(errand, &error);
        return;
    }
    DialSpec spec = {
        .to = errand->attempt.to,
        .pinned = decision->pin ? &decision->pin->address : NULL,
        .upstream = network->proxy,
        .named = !streq(decision->rule->where.host, "*") && !decision->rule->unlisted,
        .plain_http = errand->method && !tls,
        .tls = tls ? session->trust : NULL,
    };
    errand->dial = dial_start(session, &spec, on_dialled, errand);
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

static void fetch_secrets(Errand *errand);

static void on_secret(void *arg, const Error *why, const char *secret) {
    Errand *errand = arg;
    const Credential *credential = &errand->session->config.network.credentials[errand->credential];
    errand->question = NULL;
    errand->read = NULL;
    if (why) {
        Error error;
        cleanup_free char *source = credential_source_name(credential);
        error_set(&error, EIO, "cannot get the credential from %s: %s", source, why->message);
        finish(errand, &error);
        return;
    }
    cleanup_free char *value = credential_value(credential, secret, &errand->clearance.mask);
    http_set(&errand->clearance.fields, credential->header, value);
    errand->credentials |= (uint64_t)1 << errand->credential++;
    fetch_secrets(errand);
}

static void fetch_secrets(Errand *errand) {
    Session *session = errand->session;
    const Network *network = &session->config.network;
    for (; errand->method && errand->credential < network->credential_count; errand->credential++) {
        const Credential *credential = &network->credentials[errand->credential];
        if (!credential_applies(credential, &errand->attempt.to))
            continue;
        if (credential->source == SOURCE_VAULT)
            errand->read = vault_read(session, errand->credential, on_secret, errand);
        else
            errand->question = session_ask_secret(session, errand->credential, on_secret, errand);
        return;
    }
    if (errand->dials)
        dial(errand);
    else
        ask_leave(errand);
}

static void decide(evutil_socket_t fd, short what, void *arg) {
    Errand *errand = arg;
    Decision *decision = &errand->clearance.decision;
    network_decide(&errand->session->config.network, &errand->attempt, decision);
    if (!decision->allowed) {
        Error denial;
        error_set(&denial, EPERM, "%s", decision->reason);
        finish(errand, &denial);
    } else if (decision->inspect && !errand->method) {
        /* Nothing leaves until a request has had an Errand of its own. */
        finish(errand, NULL);
    } else {
        fetch_secrets(errand);
    }
}

Errand *errand_start(Session *session, const Attempt *attempt, const char *open_to,
                     ErrandDone *done, void *arg) {
    Errand *errand = NEW(Errand);
    *errand = (Errand){
        .session = session,
        .method = xstrdup(attempt->method),
        .target = xstrdup(attempt->target),
        .dials = !open_to,
        .done = done,
        .arg = arg,
        .start = event_new(session->proxy->base, -1, 0, decide, errand),
    };
    if (!errand->start)
        abort();
    errand->attempt = (Attempt){attempt->to, attempt->tls, errand->method, errand->target};
    if (open_to)
        snprintf(errand->clearance.dialled.address, ENDPOINT_TEXT_SIZE, "%s", open_to);
    event_active(errand->start, 0, 0);
    return errand;
}
