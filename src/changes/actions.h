/* What can be done with change sets, for the command line and for a server alike. */
#pragma once

#include "changes/patch.h"

/* Whose change sets, and where their records go. */
typedef struct Reviewer {
    const char *who; /* NULL for anybody's */
    const json_t *audit_settings;
} Reviewer;

typedef struct ChangeSelection {
    const char *id;
    Strv paths;          /* normalised and relative to the project; none for all */
    const char *version; /* of the summary that was reviewed, or NULL */
    bool force;
} ChangeSelection;

/* A list of {id, project, started_at, running, files, error}, oldest first. */
int changes_list(const Reviewer *reviewer, json_t **out, Error *error);
/* Gives the summary. With `seals`, its sandbox has gone, though its maker still holds the lock. A
 * change set that has ended with nothing in it is removed. */
int changes_show(const Reviewer *reviewer, const char *id, bool seals, size_t most, json_t **out,
                 Error *error);
/* Returns a file. */
int changes_diff(const Reviewer *reviewer, const ChangeSelection *selection, PatchForm form,
                 json_t **summary, Error *error);
/* Gives the summary of what was applied. A conflict is -EEXIST. */
int changes_apply(const Reviewer *reviewer, const ChangeSelection *selection, json_t **out,
                  Error *error);
int changes_discard(const Reviewer *reviewer, const char *id, Error *error);
