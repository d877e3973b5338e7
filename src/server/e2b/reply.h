/* How answers and refusals are spelled: as plain JSON, or as Connect RPC does. */
#pragma once

#include "server/e2b/framing/frame.h"
#include "server/http/call.h"

extern const Error E2B_PAUSED;

/* The `error_body` of the Apis. */
json_t *e2b_error_body(const Call *call, int status, const char *code, const char *detail);
/* Refuses the call, or ends its stream, with what the error stands for. ENOTSUP is something
 * that E2B has and hutch has not. */
void e2b_fail(Call *call, const Error *error);
/* -ENOTSUP. `feature` is a noun, and `instead` advice or NULL. */
int e2b_not_offered(const char *feature, const char *instead, Error *error);

typedef struct Unoffered {
    const char *key, *feature;
} Unoffered;

/* Refuses a member of `object` that is in `list`, which ends with a zeroed entry, unless its value
 * asks for nothing: false, empty, or {"enabled": false}. */
int e2b_check_unoffered(const json_t *object, const Unoffered *list, Error *error);

/* Appends to `list` all that matches `query`, in an order that lasts. It is called on a worker. */
typedef int Collector(const Tenant *tenant, const char *query, json_t *list, Error *error);
/* Responds with the part of that list which the query's `limit` and `nextToken` name. */
void e2b_reply_with_page(Call *call, Collector *collect);

/* A unary call's empty answer. */
void rpc_reply_empty(Call *call);
/* Sets call->json from the one frame of a BODY_BYTES and goes on to `then`, or refuses the call. */
void rpc_read_request(Call *call, void (*then)(Call *call));
/* These take their JSON. `keepalive` is sent whenever the stream has been quiet; it may be NULL. */
void rpc_begin(Call *call, json_t *keepalive);
void rpc_send(Call *call, json_t *message);
/* `message` is JSON already. */
void rpc_send_text(Call *call, const Buf *message);
void rpc_end(Call *call);
