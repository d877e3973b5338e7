/* Commits, branches, tags and staged files. None of the repository's own files is ever copied out.
 * Git in a sandbox says what the code's repository holds and packs what is new, and the host's git
 * checks and takes that as it would a fetch from a stranger. */
#pragma once

#include "changes/review.h"

/* Fills in the refs and the index of the review's manifest, once it has its files. All are left out
 * if they would change one of `settings`, which are guard_find_settings()'s. */
int history_find(Review *review, const Strv *settings, Error *error);

/* Adds the names of the refs that the host has moved. With `force` it takes them as they are. */
int history_check(Review *review, Manifest *journal, bool force, Strv *conflicts, Error *error);
/* Gives the host the objects, which changes nothing that can be seen. It fails unless the host's
 * git then finds them whole, and as the review was told. */
int history_fetch(Review *review, const Manifest *journal, Error *error);
/* These two may be repeated. The first moves all branches and tags, or none. */
int history_move_refs(Review *review, const Manifest *journal, Error *error);
int history_move_head(Review *review, const Manifest *journal, Error *error);
