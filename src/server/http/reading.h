/* Reads a call's JSON into a request and its policy, on a worker if the JSON is large. */
#pragma once

#include "server/core/request.h"
#include "server/http/call.h"

typedef struct Reading {
    const Service *service;
    json_t *body;
    const Tenant *tenant;
    char sandbox_id[ID_SIZE]; /* empty if the call is to no sandbox */
    RunRequest request;
    json_t *asked; /* the policy that the client asks for: a reference, or NULL */
} Reading;

typedef struct RequestReader {
    /* Fills in `request` and `asked`. It may be on a worker, so it uses nothing but its argument
     * and the parts of the service that never change. */
    int (*read)(Reading *reading, Error *error);
    /* With the request's policy set, and the box still open. It may take the request's contents. */
    void (*then)(Call *call, Box *box, RunRequest *request);
    void (*refuse)(Call *call, const Error *why);
} RequestReader;

/* `box` is the one that is called, or NULL. `then` or `refuse` follows, unless the call is over. */
void call_read_request(Call *call, Box *box, const RequestReader *reader);
