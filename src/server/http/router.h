/* Takes a request from its head to its route. */
#pragma once

#include "server/core/address.h"
#include "server/http/call.h"

extern const Api V1_API;
/* V1_API's `authenticate`. */
bool authenticate_bearer(Call *call);

/* `address` is where the server listens. */
void router_begin(Call *call, const Address *address);
void router_body(Call *call, const void *data, size_t size);
void router_end(Call *call);
void router_malformed(Call *call, int status, const Error *why);
