/* A change set: what one sandbox has done to a project. Each is a folder of `changes` in the state
 * folder, named by the sandbox's id, which only the caller can enter:
 *
 *   record.json         the format, and what ChangeSet holds
 *   live                locked for as long as the sandbox may write
 *   project/upper/      the project's changes, in the form that overlayfs writes
 *   repository/upper/   likewise, for a repository that lies outside the project
 *
 * hutch-changes adds the files of changes/manifest.h, and does all work on them. */
#pragma once

#include "base/json.h"

#define CHANGE_SET_FORMAT 1
#define CHANGE_SET_RECORD "record.json"

typedef struct ChangeSet {
    char *id, *path;
    char *project, *repository; /* on the host; the second is NULL unless it lies outside */
    char *who;                  /* as in the audit log */
    char *backend;
    Strv hide;           /* the policy's, which holds for a review's sandboxes too */
    uint64_t started_ns; /* since 1970 */
    int live;            /* the lock, for the one who made it; else -1 */
} ChangeSet;

#define CHANGE_SET_INIT {.live = -1}

/* The folder may not exist yet. */
int change_sets_path(char **out, Error *error);

/* From `id`, `project`, `repository`, `who`, `backend` and `hide`. It is live until it is cleared.
 * A sandbox that goes on from a snapshot gives `started_ns` too, and replaces any set of its id. */
int change_set_create(ChangeSet *set, Error *error);
/* -ENOENT if there is none with that id. */
int change_set_load(const char *id, ChangeSet *out, Error *error);
void change_set_clear(ChangeSet *set);
bool change_set_is_live(const ChangeSet *set);
