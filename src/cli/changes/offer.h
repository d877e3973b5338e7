/* What `hutch run` and `hutch exec` end with, when they had a project. */
#pragma once

#include "changes/actions.h"

/* `summary_fd` holds the result's `changes`. Prints a summary on standard error, and then applies
 * the changes if it is told to, or else asks what to do if there is a terminal. Returns 1 after a
 * conflict. */
int offer_changes(int summary_fd, bool applies, bool quiet, Error *error);
/* Applies, and prints a conflict, for which it returns 1. */
int apply_and_tell(const ChangeSelection *selection, bool quiet, Error *error);
