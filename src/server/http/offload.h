/* Keeps the work on large requests and responses off the loop. */
#pragma once

#include "base/loop/worker.h"
#include "server/http/call.h"

typedef struct Offload {
    /* It must not use the Call, which may be freed meanwhile. */
    TaskWork *work;
    /* On the loop, unless the call is over by then. */
    void (*then)(Call *call, void *arg);
    void (*release)(void *arg); /* always, last */
} Offload;

/* Unless the work is `heavy`, all is done before this returns. Heavy work for one call is done in
 * the order given. */
void call_offload(Call *call, bool heavy, const Offload *steps, void *arg);

typedef void CallStep(Call *call);
/* `why` is NULL if the body was valid. `next` is what call_parse_body() was given. */
typedef void BodyParsed(Call *call, const Error *why, CallStep *next);
/* Turns call->body into call->json. */
void call_parse_body(Call *call, BodyParsed *then, CallStep *next);

/* For call.c, as it frees the call. */
void call_cancel_offloads(Call *call);
