/* Keeps the work on large requests and responses off the loop. */
#pragma once

#include "server/http/call.h"

typedef struct Offload {
    /* It must not use the Call, which may be freed meanwhile. */
    TaskWork *work;
    /* On the loop, unless the call is over by then. */
    void (*then)(Call *call, void *arg);
    void (*release)(void *arg); /* always, last */
} Offload;

/* Unless the work is `heavy`, all is done before this returns. Else the call's handler hears
 * nothing but `over` until `then`. */
void call_offload(Call *call, bool heavy, const Offload *steps, void *arg);

/* Turns call->body into call->json. `why` is NULL if it was valid. */
void call_parse_body(Call *call, void (*then)(Call *call, const Error *why));
