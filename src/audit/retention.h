/* What goes from the audit log when it is rotated. */
#pragma once

#include "audit/settings.h"

/* Under the lock, once the newest rotated file has its name. Returns the members of the `rotated`
 * record, and adds to `doomed` the files to remove when that has been written. If records that must
 * stay cannot be copied, nothing is doomed, and the record has the `error`. */
json_t *audit_retain(int dir, const AuditSettings *settings, const Strv *rotated, Strv *doomed);
