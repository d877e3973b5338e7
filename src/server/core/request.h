/* From a client's JSON to what the engine takes. Nothing starts until all of it has been checked. A
 * request that is malformed fails with -EINVAL, and one that asks for too much with -EPERM. */
#pragma once

#include "server/core/tenant_run.h"
#include "server/http/call.h"

#define cleanup_run_request cleanup(run_request_clear)

/* `asked` may be NULL. With a `box`, the policy of one call to it. */
int request_policy(const Service *service, const Box *box, const json_t *asked, Policy **out,
                   Error *error);
/* `name` is NULL for Python. */
int request_language(const Service *service, const char *name, const Language **out, Error *error);
/* The member `packages` of `body`. */
int request_packages(const Service *service, const json_t *body, Strv *out, Error *error);
/* The member `metadata` of `body`: a new sandbox's labels. */
int request_metadata(const json_t *body, json_t **metadata, Error *error);
/* The body of POST /v1/run, or with a `box` of its /run. Clear `out` even after a failure. */
int request_read(const Service *service, const Box *box, const json_t *body, RunRequest *out,
                 Error *error);

/* It may take the contents of `request`. */
typedef void RequestThen(Call *call, Box *box, RunRequest *request);
/* Reads the body of POST /v1/run, or with a `box` of its /run, off the loop if it is heavy. Either
 * `then` follows, or the call has been refused or is over. */
void request_read_run(Call *call, Box *box, RequestThen *then);
/* Likewise, but only the body's `policy`. */
void request_read_policy(Call *call, RequestThen *then);
