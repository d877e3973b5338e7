/* Takes a snapshot of a session while it goes on. Its interpreters save themselves, one after the
 * other; then every process is stopped while hutch-init sends the files. No run begins meanwhile.
 */
#pragma once

#include "run/session/session.h"

typedef struct Saving Saving;

typedef struct SaveSpec {
    const char *who;  /* who is to own it */
    const char *name; /* or NULL */
    /* As in store/snapshot.h. NULL is its name or id; with "" it lasts only as long as it is held.
     */
    const char *link;
    json_t *more; /* further members for its record, or NULL */
    SnapshotQuota quota;
} SaveSpec;

/* From the loop, and exactly one of the two is NULL. The Saving is gone. */
typedef void Saved(void *arg, Snapshot *snapshot, const Error *why);

int saving_start(Session *session, const SaveSpec *spec, Saved *done, void *arg, Saving **out,
                 Error *error);
/* `done` follows. */
void saving_cancel(Saving *saving);

/* The members of a record that say what kind of sandbox can start from it, and when it was made. */
json_t *saving_describe(const Session *session);
/* For a "save" order: the uppers of its change set, as a list of {from, to}. */
json_t *saving_list_changes(const Session *session);
