/* Compares the upper folder of a project's overlay with the host's files. It looks only where the
 * code has written, so it costs the same in a project of any size. */
#pragma once

#include "changes/review.h"

/* Fills in the files of the review's manifest, and the two scratch trees with the .gitignore files
 * that bear on them: the code's and the host's. `settings` are guard_find_settings()'s. `wrote_git`
 * is whether anything in the repository was written. */
int scan_changes(Review *review, const Strv *settings, bool *wrote_git, Error *error);
/* Gives a digest to each file that a patch would show. Metadata cannot tell that a file has
 * changed, since a store through a shared mapping need not touch its times. */
int scan_contents(Review *review, Error *error);
