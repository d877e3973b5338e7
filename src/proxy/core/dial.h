/* Opens a connection to a real server: resolve, check, connect, then CONNECT and TLS if asked. */
#pragma once

#include "proxy/core/session.h"

typedef struct Dial Dial;

typedef struct DialSpec {
    Endpoint to;
    const Endpoint *pinned; /* where `to` is, by the operator's word; or NULL */
    bool trusted;           /* the operator chose `to`, so any address will do */
    const char *upstream;   /* the URL of a proxy to go through, or NULL */
    bool named;             /* a rule names `to`, so the upstream proxy may resolve it */
    bool plain_http;        /* the upstream proxy can be sent requests, with no CONNECT */
    SSL_CTX *tls;           /* or NULL */
} DialSpec;

typedef struct Dialled {
    struct bufferevent *socket;
    char address[ENDPOINT_TEXT_SIZE];
    bool is_proxy; /* the peer is the upstream proxy, and wants absolute URLs */
} Dialled;

/* `why` is NULL for success, and then the socket is the callee's. ERROR_DENIED is a refused
 * address. The Dial is gone. */
typedef void DialDone(void *arg, const Dialled *dialled, const Error *why);

/* What `spec` points to must outlast the Dial. */
Dial *dial_start(ProxySession *session, const DialSpec *spec, DialDone *done, void *arg);
/* NULL is accepted. */
void dial_cancel(Dial *dial);

/* The value of Proxy-Authorization for the proxy at `url`, or NULL. */
char *upstream_authorization(const char *url);
