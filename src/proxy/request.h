/* All that must happen before a sandbox's bytes may leave: decide, fetch the secrets, dial, and
 * have the engine audit it. Tunnels and HTTP requests both come through here, and nothing else
 * dials on a sandbox's behalf. Every outcome is reported to the engine. */
#pragma once

#include "http/head.h"
#include "proxy/core/dial.h"
#include "proxy/mask.h"

typedef struct ProxyRequest ProxyRequest;

/* The callee may take the socket and the mask, by emptying them. */
typedef struct Clearance {
    Decision decision;
    Dialled dialled; /* has no socket if none was asked for */
    HttpHead fields; /* to set */
    Mask mask;
} Clearance;

/* `why` is NULL if the attempt may go ahead; ERROR_DENIED for a denial. The ProxyRequest is gone.
 */
typedef void ProxyRequestDone(void *arg, Clearance *clearance, const Error *why);

/* `open_to` is the address of a connection that will be used again, or NULL to dial. */
ProxyRequest *proxy_request_start(ProxySession *session, const Attempt *attempt,
                                  const char *open_to, ProxyRequestDone *done, void *arg);
/* NULL is accepted. */
void proxy_request_cancel(ProxyRequest *pending);

/* Reports an attempt that never became a ProxyRequest, or that failed after one. */
void report_attempt(ProxySession *session, const Attempt *attempt, NetOutcome outcome,
                    const char *reason);

/* A header's value: `secret` in the credential's format. What must not come back goes in `mask`. */
char *credential_value(const Credential *credential, const char *secret, Mask *mask);
