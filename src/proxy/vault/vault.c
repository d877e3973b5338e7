/* A Secret is one path's latest answer. Credentials that name the same path share it, so a user
 * name and a password come from one lease. A lease that nears its end is replaced at the next use,
 * and the old one is left to those still using it until it runs out or the session ends. A lease
 * can also end early, when its token expires or an operator revokes it, so one in use is looked
 * up. */
#include "proxy/vault/vault.h"

#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"

/* How long a secret is used before Vault is asked for it again, or whether its lease stands. */
#define TRUSTED_MS 5000
#define LEASE_SHARE_USED 0.8
#define REVOKE_TRIES 3
#define REVOKE_PAUSE_MS 500

typedef struct Lease {
    LIST_ENTRY(Lease) link;
    ProxySession *session;
    uint16_t credential;
    char *id;
    char *token; /* kept, since the engine may be gone when it is needed */
    double ends_ms;
    unsigned tries;
} Lease;

typedef struct Secret {
    ProxySession *session;
    size_t credential; /* the first with this path */
    json_t *data;      /* or NULL */
    char *lease_id;    /* of `data`, or NULL */
    double stale_ms, trusted_until_ms;
    bool fetching;
    char *token;        /* of the latest read; NULL for none */
    bool lookup_denied; /* to that token, whose policy may not allow it */
    LIST_HEAD(, VaultRead) reads;
} Secret;

struct VaultRead {
    LIST_ENTRY(VaultRead) link;
    Secret *secret;
    const char *field;
    struct event *ready;
    Error why;
    Answered *answered;
    void *arg;
};

struct Vault {
    Secret secrets[NET_CREDENTIALS_MAX];
    LIST_HEAD(, Lease) leases;
};

static void tell(const Lease *lease, LeaseEvent event, const Error *why) {
    cleanup_buf Buf fields = {0};
    put_u8(&fields, event);
    put_u16(&fields, lease->credential);
    put_string(&fields, lease->id);
    put_string(&fields, why ? why->message : NULL);
    session_tell(lease->session, LINK_LEASE, &fields);
}

static void end_lease(Lease *lease, const Error *why) {
    ProxySession *session = lease->session;
    tell(lease, why ? LEASE_NOT_REVOKED : LEASE_REVOKED, why);
    free(lease->id);
    free(lease->token);
    free(lease);
    session_release(session);
}

static void send_revocation(evutil_socket_t fd, short what, void *arg);

static void on_revoked(void *arg, json_t *reply, const Error *why) {
    Lease *lease = arg;
    struct timeval pause = timeval_of_ms(REVOKE_PAUSE_MS);
    if (!why || ++lease->tries == REVOKE_TRIES ||
        event_base_once(lease->session->proxy->base, -1, EV_TIMEOUT, send_revocation, lease,
                        &pause) < 0)
        end_lease(lease, why);
}

static void send_revocation(evutil_socket_t fd, short what, void *arg) {
    Lease *lease = arg;
    cleanup_json json_t *body =
        json_pack("{so sb}", "lease_id", json_from_text(lease->id), "sync", true);
    vault_call(lease->session, lease->token, "sys/leases/revoke", body, on_revoked, lease);
}

/* Revokes the leases that end before `time_ms`. */
static void revoke_until(ProxySession *session, double time_ms) {
    for (Lease *lease = LIST_FIRST(&session->vault->leases), *next; lease; lease = next) {
        next = LIST_NEXT(lease, link);
        if (lease->ends_ms > time_ms)
            continue;
        LIST_REMOVE(lease, link);
        session_hold(session);
        send_revocation(-1, 0, lease);
    }
}

void vault_revoke_all(ProxySession *session) {
    if (session->vault)
        revoke_until(session, INFINITY);
}

static void on_orphan_token(void *arg, const Error *why, const char *token) {
    Lease *lease = arg;
    lease->token = xstrdup(token);
    if (why)
        end_lease(lease, why);
    else
        send_revocation(-1, 0, lease);
}

void vault_revoke_orphan(ProxySession *session, const LeaseId *id) {
    Lease *lease = NEW(Lease);
    *lease = (Lease){.session = session, .credential = id->credential, .id = xstrdup(id->id)};
    session_hold(session);
    session_ask_secret(session, id->credential, on_orphan_token, lease);
}

static void keep_lease(Secret *secret, const char *id, double duration_ms) {
    ProxySession *session = secret->session;
    Lease *lease = NEW(Lease);
    *lease = (Lease){
        .session = session,
        .credential = (uint16_t)secret->credential,
        .id = xmemdup(id, MIN(strlen(id), LINK_TEXT_MAX)),
        .token = xstrdup(secret->token),
        .ends_ms = clock_ms() + duration_ms,
    };
    revoke_until(session, clock_ms());
    LIST_INSERT_HEAD(&session->vault->leases, lease, link);
    tell(lease, LEASE_ISSUED, NULL);
    if (session->ended)
        vault_revoke_all(session);
}

static int keep_reply(Secret *secret, json_t *reply, Error *error) {
    const char *id = json_c_string(json_object_get(reply, "lease_id"));
    double duration_ms = 1000 * json_number_value(json_object_get(reply, "lease_duration"));
    bool leased = id && id[0];
    if (leased)
        keep_lease(secret, id, duration_ms);
    else if (secret->session->config.network.leases_only)
        return fail_as(error, ERROR_DENIED,
                       "Vault gave no lease for it, and the threat level requires one");
    json_t *data = json_object_get(reply, "data");
    /* Version 2 of the KV engine wraps the fields once more. */
    if (json_is_object(json_object_get(data, "data")) && json_object_get(data, "metadata"))
        data = json_object_get(data, "data");
    json_decref(secret->data);
    secret->data = json_incref(data);
    free(secret->lease_id);
    secret->lease_id = leased ? xstrdup(id) : NULL;
    secret->trusted_until_ms = clock_ms() + TRUSTED_MS;
    secret->stale_ms =
        leased ? clock_ms() + duration_ms * LEASE_SHARE_USED : secret->trusted_until_ms;
    return 0;
}

static void wake_reads(Secret *secret, const Error *outcome) {
    secret->fetching = false;
    VaultRead *read;
    LIST_FOREACH (read, &secret->reads, link) {
        read->why = *outcome;
        event_active(read->ready, 0, 0);
    }
    session_release(secret->session);
}

static void on_fetched(void *arg, json_t *reply, const Error *why) {
    Error outcome = why ? *why : (Error){0};
    if (!why)
        keep_reply(arg, reply, &outcome);
    wake_reads(arg, &outcome);
}

static void on_token(void *arg, const Error *why, const char *token) {
    Secret *secret = arg;
    ProxySession *session = secret->session;
    if (why || session->ended) {
        Error cause = why ? *why : (Error){ESHUTDOWN, "the sandbox has ended"};
        error_prefix(&cause, "Vault's token");
        on_fetched(secret, NULL, &cause);
        return;
    }
    secret->lookup_denied &= streq(token ?: "", secret->token ?: "");
    free(secret->token);
    secret->token = xstrdup(token);
    vault_call(session, token, session->config.network.credentials[secret->credential].from, NULL,
               on_fetched, secret);
}

/* Older Vaults give the same 403 for a revoked token as for one that may not look leases up. So the
 * first ends the lease's use, and if that token then gets a new lease, it was the latter. When
 * Vault cannot be reached, the lease stands for the time that Vault gave it. */
static void on_lease_looked_up(void *arg, json_t *reply, const Error *why) {
    Secret *secret = arg;
    bool denied = why && why->code == EACCES;
    bool ended = (why && why->code == EKEYREVOKED) || (denied && !secret->lookup_denied);
    secret->lookup_denied |= denied;
    if (!ended && clock_ms() < secret->stale_ms) {
        secret->trusted_until_ms = clock_ms() + TRUSTED_MS;
        wake_reads(secret, &(Error){0});
        return;
    }
    secret->stale_ms = 0;
    if (secret->session->ended)
        wake_reads(secret, &(Error){ESHUTDOWN, "the sandbox has ended"});
    else
        session_ask_secret(secret->session, secret->credential, on_token, secret);
}

static void refresh(Secret *secret) {
    ProxySession *session = secret->session;
    secret->fetching = true;
    session_hold(session);
    if (!secret->lease_id || clock_ms() >= secret->stale_ms) {
        session_ask_secret(session, secret->credential, on_token, secret);
        return;
    }
    cleanup_json json_t *body = json_pack("{so}", "lease_id", json_from_text(secret->lease_id));
    vault_call(session, secret->token, "sys/leases/lookup", body, on_lease_looked_up, secret);
}

static void on_ready(evutil_socket_t fd, short what, void *arg) {
    VaultRead read = *(VaultRead *)arg;
    vault_read_cancel(arg);
    const char *value = json_c_string(json_object_get(read.secret->data, read.field));
    size_t size = value ? strlen(value) : 0;
    if (!read.why.code && !value)
        error_set(&read.why, ENOENT, "the secret has no string field \"%s\"", read.field);
    if (!read.why.code &&
        (size == 0 || size > NET_SECRET_MAX || !header_value_is_safe(value, size)))
        error_set(&read.why, EINVAL, "the field is empty, too long or more than one line");
    read.answered(read.arg, read.why.code ? &read.why : NULL, read.why.code ? NULL : value);
}

static Secret *secret_for(ProxySession *session, size_t credential) {
    const Credential *credentials = session->config.network.credentials;
    size_t first = 0;
    while (credentials[first].source != SOURCE_VAULT ||
           !streq(credentials[first].from, credentials[credential].from))
        first++;
    if (!session->vault)
        session->vault = NEW(Vault);
    Secret *secret = &session->vault->secrets[first];
    secret->session = session;
    secret->credential = first;
    return secret;
}

VaultRead *vault_read(ProxySession *session, size_t credential, Answered *answered, void *arg) {
    Secret *secret = secret_for(session, credential);
    VaultRead *read = NEW(VaultRead);
    *read = (VaultRead){
        .secret = secret,
        .field = session->config.network.credentials[credential].field,
        .ready = event_new(session->proxy->base, -1, 0, on_ready, read),
        .answered = answered,
        .arg = arg,
    };
    if (!read->ready)
        abort();
    LIST_INSERT_HEAD(&secret->reads, read, link);
    if (secret->fetching)
        return read;
    if (secret->data && clock_ms() < MIN(secret->stale_ms, secret->trusted_until_ms))
        event_active(read->ready, 0, 0);
    else
        refresh(secret);
    return read;
}

void vault_read_cancel(VaultRead *read) {
    if (!read)
        return;
    LIST_REMOVE(read, link);
    event_free(read->ready);
    free(read);
}

void vault_free(Vault *vault) {
    for (size_t i = 0; vault && i < COUNT(vault->secrets); i++) {
        json_decref(vault->secrets[i].data);
        free(vault->secrets[i].lease_id);
        free(vault->secrets[i].token);
    }
    free(vault);
}
