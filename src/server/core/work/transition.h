/* What takes a box's state from one form to another: a snapshot, a fork, a restore, a pause and a
 * resume. A box is in one at a time, and each goes on to its end even if its caller leaves. */
#pragma once

#include "server/core/box.h"

#define FORKS_MAX 100

typedef struct Transition Transition;

/* From the loop. Takes `reply`; exactly one of the two is NULL. The Transition is gone. */
typedef void TransitionDone(void *arg, json_t *reply, const Error *why);

/* Whether the box may be saved at all, and the server is not stopping. */
int transition_check(const Box *box, Error *error);

/* `name` may be NULL. The reply is its summary. */
Transition *transition_snapshot(Box *box, const char *name, TransitionDone *done, void *arg);
/* The reply is {sandboxes, variables, reason}. If any child cannot start, none is left. */
Transition *transition_fork(Box *box, size_t count, TransitionDone *done, void *arg);
/* The reply of these is the box. */
Transition *transition_restore(Box *box, Snapshot *snapshot, TransitionDone *done, void *arg);
Transition *transition_pause(Box *box, TransitionDone *done, void *arg);
Transition *transition_resume(Box *box, TransitionDone *done, void *arg);
Transition *transition_resume_saved(Service *service, Tenant *tenant, Snapshot *saved,
                                    TransitionDone *done, void *arg);
/* Pauses the box, saves it in place (see server/core/saved.h) and ends it. The reply is null. If it
 * cannot be saved it stays paused. */
Transition *transition_save(Box *box, TransitionDone *done, void *arg);
/* What transition_resume() does, at once. For a box that is in no transition. */
int transition_wake(Box *box, Error *error);

/* Finishes the spec of a box that is to have `notes`. It may replace the policy, which the spec
 * owns. */
typedef int SpecAdapter(const Service *service, BoxSpec *spec, Error *error);
/* These are for a transition that has just begun. Without an adapter, it starts no box with notes.
 */
void transition_adapt(Transition *transition, SpecAdapter *adapt);
/* Takes `members`, for the record of the snapshot that it takes. */
void transition_add_to_record(Transition *transition, json_t *members);
/* Its snapshot is to hold no interpreter. */
void transition_save_only_files(Transition *transition);

/* `done` does not follow. NULL is accepted. */
void transition_abandon(Transition *transition);

/* transition_save(), whose failure is logged. */
void transition_put_away(Box *box);
/* Saves those whose server was killed, from their disks. It runs the loop until that is done. */
void transition_recover_all(Service *service);
