/* The append-only, hash-chained log of every attempt. */
#pragma once

#include "base/json.h"

struct event_base;
/* Of a run or sandbox, with its NUL. */
#define ID_SIZE 64

typedef struct Audit Audit;

/* Opens audit.jsonl in the state folder, making both if need be. `settings` is a server config's
 * `audit` object, or NULL for the one in the config folder's config.json. */
int audit_open(const json_t *settings, Audit **out, Error *error);
/* Runs the loop until every queued record has been dealt with. */
void audit_close(Audit *audit);
/* See audit/settings.h. */
const struct AuditSettings *audit_settings(const Audit *audit);

/* For a server: whatever would hold up the loop of `base` is queued for a thread. */
int audit_use_threads(Audit *audit, struct event_base *base, Error *error);

/* Appends a record of `type`, a literal such as "start", about the run or sandbox `id`, with the
 * members of the object `fields`, which nobody may change afterwards. A record without `who` gets
 * that of its id. The string `code` and the lists `args` and `command` may hold any bytes.
 *
 * When this fails, what it was to record must not happen. When it succeeds, the record may be only
 * queued: whoever depends on it calls audit_wait() next. */
int audit_append(Audit *audit, const char *type, const char *id, const json_t *fields,
                 Error *error);

/* Its memory is the caller's. */
typedef struct AuditWaiter {
    void (*done)(void *arg, const Error *why); /* `why` is NULL if the record was written */
    void *arg;
    struct AuditEntry *entry; /* while it waits */
} AuditWaiter;

/* Straight after audit_append(). If the record was queued, returns true, and `done` follows from
 * the loop. The records of one owner are written, and their waiters told, in the order given. */
bool audit_wait(Audit *audit, AuditWaiter *waiter);
/* No callback follows. It need not be waiting. */
void audit_unwait(AuditWaiter *waiter);

/* `changed` hears when records stop being written, and with NULL when they are written again. */
void audit_watch(Audit *audit, void (*changed)(void *arg, const Error *why), void *arg);
/* Finds out whether a record could be written, and tells the watcher of a change, now or later. */
void audit_check(Audit *audit);
