/* What may not come out of a sandbox because the host's git would obey it, and what may but
 * deserves a second look. */
#pragma once

#include "changes/review.h"

/* The paths in the project from which the host's git takes hooks or settings. */
int guard_find_settings(Review *review, Strv *out, Error *error);
/* Whether a file or a link at `path` would be one of those, lie within one, or lead to one. */
bool guard_covers(const Strv *settings, const char *path);
/* Whether nothing called so may be changed, in any folder. */
bool guard_reserves_name(const char *name);
/* Whether git could take a folder for a repository, before or after its changes. Either of the two
 * may be negative. */
bool guard_sees_repository(int upper, int lower);
/* Adds the settings that were changed in the upper folder of a repository, as beneath `path`. */
void guard_note_settings(int upper, const char *path, Manifest *manifest);

/* Whether some common tool runs or obeys this file without being asked to. */
bool guard_points_out(const char *path);
