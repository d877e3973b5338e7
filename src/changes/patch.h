/* The changed files as a patch. The two versions of each become two commits in a repository of our
 * own, which git compares. */
#pragma once

#include "changes/review.h"

typedef enum PatchForm {
    PATCH_TO_APPLY, /* with the contents of binary files */
    PATCH_TO_READ,
    PATCH_STATISTICS,
} PatchForm;

/* Of the files in `paths`, or with none of all that git does not ignore. Returns a file. */
int patch_make(Review *review, const Strv *paths, PatchForm form, Error *error);
