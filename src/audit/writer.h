/* Appends to the audit log's files. One thread at a time may use a writer. */
#pragma once

#include "audit/chain.h"
#include "audit/settings.h"

#define AUDIT_WOULD_WAIT 1

typedef struct AuditWriter AuditWriter;

/* Makes the state folder and the log if need be. `settings` must outlive the writer. */
int audit_writer_open(const AuditSettings *settings, AuditWriter **out, Error *error);
void audit_writer_close(AuditWriter *writer);

/* Takes the lock if it returns 0. Unless `may_wait`, it returns AUDIT_WOULD_WAIT where it would
 * have to wait for the lock, rotate or sync. */
int audit_writer_begin(AuditWriter *writer, bool may_wait, Error *error);
/* Uses up `draft`. Rotates first, if that is due and `may_wait`. */
int audit_writer_add(AuditWriter *writer, AuditDraft *draft, bool may_wait, Error *error);
/* Releases the lock, and syncs if the settings say so. */
int audit_writer_end(AuditWriter *writer, Error *error);

/* Fails if the disk is all but full. Any thread may call this at any time. */
int audit_writer_check_room(const AuditWriter *writer, Error *error);
