/* The engine's answers to a guest that asks for the network. */
#pragma once

#include "run/plan/planner.h"

typedef struct Egress Egress;

/* Adds what the network needs to `blueprint`, which must outlast the Egress. If that means waiting
 * for the proxy, it holds the sandbox's start. `*out` is set even on failure. */
int egress_new(Sandbox *sandbox, const SandboxSpec *spec, Blueprint *blueprint, Egress **out,
               Error *error);
/* Once the channel has closed. Leases are revoked. NULL is accepted. */
void egress_free(Egress *egress);

/* For a stream that the guest opened. False if the request is not one that a guest may make. */
bool egress_open(Egress *egress, Stream *stream, unsigned kind, Reader *request);

/* See sandbox_set_network(). */
int egress_replace(Egress *egress, const Network *network, Error *error);
const Network *egress_network(const Egress *egress);
