/* Requests whose Host is PORT-ID.DOMAIN, which go to that port of that sandbox. */
#pragma once

#include "server/http/call.h"

/* It takes every Host of that form, so that nothing else is ever served to a sandbox's page. */
extern const Api PORTS_API;

/* Removes every secret and token of the server's from a request that is to reach `box`. Returns
 * whether one of them gives the right to it. `*in_query` is set if that was in the query. */
bool ports_take_credentials(Call *call, const Box *box, bool *in_query);
