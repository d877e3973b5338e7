/* Where a request is going, and what it looks like when it is sent on. Pure. */
#pragma once

#include "http/head.h"
#include "policy/net/network.h"

/* How the request came. */
typedef struct Origin {
    bool is_explicit; /* to host-proxy, so the request names its server */
    Endpoint to;      /* else the server that the sandbox connected to */
    bool tls;
} Origin;

/* Rewrites `request` for the server, and points `attempt` into it; for CONNECT, `attempt` is a bare
 * connection. Fails with ERROR_DENIED if the request names another host than it was sent to, else
 * EINVAL.
 */
int route_request(const Origin *origin, HttpHead *request, Attempt *attempt, Error *error);
/* Makes the server see the method and path that `decision` allowed, and no others. */
void route_hold_to_decision(HttpHead *request, const Decision *decision);
/* Sets `fields`, replacing whatever a server could take for the same header. */
void route_set_fields(HttpHead *request, const HttpHead *fields);
/* Some servers merge a request's trailers into its head, so this removes every field that the proxy
 * judges or sets there. */
void route_hold_trailers(HttpHead *trailers, const Network *network);
