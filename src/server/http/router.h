/* Takes a request from its head to its route. */
#pragma once

#include "server/core/address.h"
#include "server/http/call.h"

typedef struct ApiList {
    const Api *const *items; /* the first that claims a request and knows its path gets it */
    size_t count;
    const Api *fallback; /* gives its shape to the refusal of a request that none gets */
} ApiList;

/* `address` is where the server listens. */
void router_begin(Call *call, const ApiList *apis, const Address *address);
void router_body(Call *call, const void *data, size_t size);
void router_end(Call *call);
void router_malformed(Call *call, const ApiList *apis, int status, const Error *why);
