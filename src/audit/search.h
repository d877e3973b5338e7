/* Finding records in the audit log, without judging its chain. Lines that are met on the way and
 * are no record are counted in `*unreadable`. */
#pragma once

#include "base/json.h"

/* `start` is a `start` or `sandbox` record, and `end` is NULL if it has none. */
typedef json_t *AuditRowMaker(const json_t *start, const json_t *end);
/* Appends to the list `rows` one for each of the latest `count` runs and sandboxes, oldest first.
 */
int audit_list_latest(size_t count, AuditRowMaker *make_row, json_t *rows, uint64_t *unreadable,
                      Error *error);

/* Calls `visit` for each record of the run, or of the sandbox and all that ran in it, whose id
 * begins with `prefix`. Fails first unless there is exactly one such id. */
int audit_find(const char *prefix, void (*visit)(void *arg, const json_t *record), void *arg,
               uint64_t *unreadable, Error *error);
