/* The server as one tenant may see it: what the host enforces, its load and its pools. */
#pragma once

#include "server/core/service.h"

/* Only an operator is told of other tenants, of the policy, and of why nothing can start. */
json_t *overview_to_json(const Service *service, const Tenant *tenant);
