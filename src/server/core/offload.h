/* Keeps the work on large requests and responses off the loop. */
#pragma once

#include "server/http/call.h"

/* About the bytes that `value` stands for, with each value counted as what handling it costs. It
 * stops counting once it is over `limit`, so its own time is bounded. */
uint64_t json_weight(const json_t *value, uint64_t limit);
/* Whether reading or writing it is too much for the loop. */
bool json_is_heavy(const json_t *value);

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
