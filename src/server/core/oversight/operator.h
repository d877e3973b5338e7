/* An operator's token may ask to see what every token has, to pause, resume or end its sandboxes,
 * and to apply or discard its changes. It runs nothing in another's sandbox. */
#pragma once

#include "server/core/saved.h"
#include "server/core/service.h"

/* ERROR_DENIED unless the tenant is an operator. */
int operator_check(const Tenant *tenant, Error *error);
/* Before `request` acts on `id`, which is the client's word; it must not if this fails. */
int operator_audit(const Service *service, const Tenant *tenant, const char *request,
                   const char *id, Error *error);

/* As saved_open(), for any of the tenants. */
int operator_open_saved(const Tenants *tenants, const char *id, Snapshot **out, Tenant **owner,
                        Error *error);
/* As saved_list(), for all of them, and each with its `owner`. For a worker. */
int operator_list_saved(const Tenants *tenants, json_t *list, Error *error);
