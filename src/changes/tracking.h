/* What git makes of the changed files: which it ignores, and which the host's index has. */
#pragma once

#include "changes/review.h"

/* After scan_changes(). Sets `ignored`, but never for a file that the host tracks; and takes a
 * tracked file that has gone from a changed folder as deleted by the host. */
int tracking_judge(Review *review, Error *error);
