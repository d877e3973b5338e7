/* The stored snapshots as a whole. */
#pragma once

#include "store/snapshot.h"

/* The summaries of those that have a name or an id to go by, oldest first. With a NULL `who` they
 * are anybody's, and each has its `owner`. */
int catalog_list(const char *who, json_t **out, Error *error);
/* How many `who` has, but for the one that `link` names; and what all of theirs take on the disk.
 */
int catalog_measure(const char *who, const char *link, uint64_t *count, uint64_t *bytes,
                    Error *error);
/* Removes the garbage: what was deleted or replaced, and what a crash has left. */
int catalog_sweep(Error *error);
