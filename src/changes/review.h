/* A change set that is open, and locked against other reviews. */
#pragma once

#include "changes/manifest.h"
#include "run/session/engine.h"
#include "store/change_set.h"
#include "store/tool/worker.h"

/* In the change set's folder: an empty repository of ours, and trees for it to look at. */
#define SCRATCH "scratch"
#define SCRATCH_GIT SCRATCH "/git"
#define SCRATCH_TREE SCRATCH "/tree"
#define SCRATCH_HOST_TREE SCRATCH "/host"
/* In the project, with the id after it: where an apply keeps files on their way in and out. */
#define STAGE_PREFIX ".hutch-apply-"

typedef struct Review {
    ChangeSet set;
    int dir;   /* the change set's folder */
    bool live; /* its sandbox can still write, so the manifest is never saved */
    Manifest manifest;
    const json_t *audit_settings; /* as for audit_open() */
    Engine *engine; /* made when git is first asked what the code's repository holds */
} Review;

#define REVIEW_INIT {CHANGE_SET_INIT, .dir = -1}

/* With a `who`, another's change set is not found. Waits for the lock. */
int review_open(const char *id, const char *who, Review *out, Error *error);
void review_close(Review *review);
#define cleanup_review cleanup(review_close)

/* The ids of all change sets, sorted. */
int review_ids(Strv *out, Error *error);
/* Deletes the change set. */
int review_remove(const Review *review, Error *error);
/* Deletes those that nobody has looked at for CHANGES_KEPT_DAYS, and what a crash has left. */
void review_sweep(void);
#define CHANGES_KEPT_DAYS 30

/* The folders that a worker works in. `upper` is -1 if the sandbox never started. */
typedef struct Folders {
    int set, upper, project;
} Folders;

#define FOLDERS_INIT {-1, -1, -1}

/* For a WorkerJob, which does all reading of what the code wrote. It shuts the worker in with the
 * change set and the project, whose files it can then open whatever their modes. */
int review_confine(const Review *review, bool writes_project, Folders *out, Error *error);
void folders_close(Folders *folders);
#define cleanup_folders cleanup(folders_close)
