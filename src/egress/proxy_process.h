/* The engine's hutch-proxy, and its sessions. The proxy starts when a session first needs it, and
 * again after it has died. */
#pragma once

#include "audit/audit.h"
#include "policy/net/proxy_messages.h"

#define NOT_AUDITED "nothing was sent, because the audit log cannot be written"

typedef struct ProxyProcess ProxyProcess;
typedef struct EgressSession EgressSession;

/* A sandbox's CA, in PEM form. The key opens nothing but that sandbox's own connections, which pass
 * through the engine anyway, and keeping it here lets the trust outlive a proxy. */
typedef struct SandboxCa {
    char *key, *certificate;
} SandboxCa;

typedef struct EgressSessionHandler {
    /* After egress_session_make_ca(). `why` is NULL if the CA has been filled in. */
    void (*ca_made)(void *arg, const Error *why);
    /* A failure keeps what was allowed from going ahead. A success comes straight after the
     * report's audit_append(), and the proxy is answered when that record has been written. */
    int (*report)(void *arg, const Report *report, Error *error);
} EgressSessionHandler;

/* No process is started yet. */
ProxyProcess *proxy_process_new(struct event_base *base, Audit *audit);
bool proxy_process_was_used(const ProxyProcess *proxy);

/* Costs nothing until it is used. Copies `network`; `ca` must outlast egress_session_end(). */
EgressSession *egress_session_new(ProxyProcess *proxy, const char *sandbox_id,
                                  const Network *network, SandboxCa *ca,
                                  const EgressSessionHandler *handler, void *arg);
const Network *egress_session_network(const EgressSession *session);
int egress_session_make_ca(EgressSession *session, Error *error);
/* Returns a non-blocking socket whose other end the proxy takes for a connection to `to`. */
int egress_session_connect(EgressSession *session, const Endpoint *to, Error *error);
/* No callback follows. Its leases are revoked in the background. NULL is accepted. */
void egress_session_end(EgressSession *session);

/* If `network` has a credential from Vault, has the proxy renew Vault's token until the engine
 * ends. A failure is left for the first sandbox that needs Vault to report. */
void proxy_renew_vault_token(ProxyProcess *proxy, const Network *network);

/* Runs the loop until ended sessions have had their leases revoked, then stops the proxy. */
void proxy_process_free(ProxyProcess *proxy);

/* Writes a `network` record. */
int audit_report(Audit *audit, const char *sandbox_id, const Network *network, const Report *report,
                 Error *error);
int audit_lease(Audit *audit, const char *sandbox_id, const Credential *credential,
                LeaseEvent event, const char *lease_id, const char *reason, Error *error);
