/* Past runs, as a server's clients are told of them. The audit log also has what is the operator's
 * business, such as the host's paths and the sources of secrets, so members are copied by name. */
#pragma once

#include "audit/runs.h"
#include "server/core/tenant.h"

/* ERROR_DENIED if records under the tenant's name may be those of one of hutch's own commands. */
int history_check_reader(const Tenant *tenant, Error *error);

/* An AuditRowMaker. */
json_t *history_summary(const json_t *start, const json_t *end);
json_t *history_detail(const RunRecords *records, bool for_operator);
