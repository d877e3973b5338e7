/* Makes the host's project like the code's: wholly, or not at all. */
#pragma once

#include "changes/review.h"

/* Applies the review's manifest, or those of its files that lie in `paths` if there are any. Fails
 * with -EEXIST if the host has changed some of them, unless `force`. `applied` gets what was done.
 */
int apply_changes(Review *review, const Strv *paths, bool force, Manifest *applied, Error *error);
/* Undoes or finishes an apply that was cut short, if there was one. Before the manifest is loaded.
 */
int apply_recover(Review *review, Error *error);
/* Gives up an apply that cannot be finished. Its files stay in place. */
int apply_abandon(Review *review, Error *error);
