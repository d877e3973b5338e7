/* The text of a record, with every member bounded. None of this needs the lock. */
#pragma once

#include "audit/chain.h"
#include "audit/settings.h"

/* Whether formatting `fields` is quick enough for an event loop. Finding out is. */
bool audit_record_is_small(const json_t *fields);
/* `id`, `who` and `fields` may be NULL. `out` must be zeroed. Any thread may call this. */
void audit_record_format(const AuditSettings *settings, const char *type, const char *id,
                         const char *who, const json_t *fields, AuditDraft *out);
/* For the log's records about itself, which are never cut. */
void audit_record_format_own(const char *type, json_t *fields, AuditDraft *out);
