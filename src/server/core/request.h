/* From a client's JSON to what the engine takes. Nothing starts until all of it has been checked. A
 * request that is malformed fails with -EINVAL, and one that asks for too much with ERROR_DENIED.
 */
#pragma once

#include "server/core/tenant_run.h"

#define cleanup_run_request cleanup(run_request_clear)

/* The bound on any JSON from which a policy is made. The next two apply it themselves. */
int request_check_policy_size(const json_t *asked, Error *error);
/* `asked` may be NULL. With a `box`, the policy of one call to it. */
int request_policy(const Service *service, const Box *box, const json_t *asked, Policy **out,
                   Error *error);
/* The same, in a form for a worker. `sandbox` is the policy of the sandbox that is called, or NULL.
 */
int request_narrow(const Ceiling *ceiling, Policy *sandbox, const json_t *asked, Policy **out,
                   Error *error);
/* `name` is NULL for Python. */
int request_language(const Service *service, const char *name, const Language **out, Error *error);
/* The member `packages` of `body`. */
int request_packages(const Service *service, const json_t *body, Strv *out, Error *error);
/* The member `metadata` of `body`: a new sandbox's labels. */
int request_metadata(const json_t *body, json_t **metadata, Error *error);
/* Appends the member `files` of `body`. */
int request_files(const json_t *body, InputFile **out, size_t *count, Error *error);
/* The body of POST /v1/run, but for its policy. Clear `out` even after a failure. */
int request_run(const Service *service, const json_t *body, RunRequest *out, Error *error);

/* Opens the tenant's snapshot that `body` names, if it does. `*asked`, a reference, then becomes
 * the snapshot's policy with its own keys laid over that. */
int request_snapshot(const Tenant *tenant, const json_t *body, Snapshot **out, json_t **asked,
                     Error *error);
/* Adds those that the snapshot's sandbox was made with, if the server still allows them. */
int request_snapshot_packages(const Service *service, const Snapshot *from, Strv *out,
                              Error *error);
