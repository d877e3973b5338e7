/* The engine's answers to one guest that asks for the network. */
#pragma once

#include "egress/proxy_process.h"
#include "wire/layout.h"
#include "wire/mux.h"

typedef struct Egress Egress;

/* All that it points to must outlast the Egress. */
typedef struct EgressSpec {
    struct event_base *base;
    Audit *audit;
    ProxyProcess *proxy;
    const char *sandbox_id;
    const Network *network;
    bool may_change; /* it trusts the proxy's CA whatever the rules, for egress_replace() */
    /* The sandbox's, to which certificates and their variables are added. */
    Layout *layout;
    Strv *env;
} EgressSpec;

/* None may free the Egress. */
typedef struct EgressHandler {
    /* egress_is_ready() was false and no longer is. */
    void (*ready)(void *arg);
    /* The sandbox must not go on. */
    void (*failed)(void *arg, const Error *why);
    void (*denied)(void *arg, const char *target, const char *reason);
    /* No rule allows this host. True holds its lookup until egress_resume(). */
    bool (*asks)(void *arg, const char *host);
} EgressHandler;

/* `*out` is set even on failure. */
int egress_new(const EgressSpec *spec, const EgressHandler *handler, void *arg, Egress **out,
               Error *error);
/* Whether the layout is complete. It may be waiting for the proxy to make a CA. */
bool egress_is_ready(const Egress *egress);
/* Once the channel has closed. Leases are revoked. NULL is accepted. */
void egress_free(Egress *egress);

/* For a stream that the guest opened. False if the request is not one that a guest may make. */
bool egress_open(Egress *egress, Stream *stream, unsigned kind, Reader *request);

/* Takes a copy of `network` for its rules. Unless the caller has found that it `only_adds` rules,
 * open connections are cut and leases revoked. */
int egress_replace(Egress *egress, const Network *network, bool only_adds, Error *error);
/* Answers the lookups of `host` that were held, by the rules as they are now. */
void egress_resume(Egress *egress, const char *host);
const Network *egress_network(const Egress *egress);
/* The allowed name that was looked up last, if that was after `since_ms` and no connection to it
 * has followed. Otherwise NULL. */
const char *egress_unreached_host(const Egress *egress, double since_ms);
