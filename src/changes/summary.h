/* A manifest for people and programs. docs/projects.md describes the members. */
#pragma once

#include <stdio.h>

#include "changes/review.h"

#define SUMMARY_PATHS_MAX 1000

/* Each list holds at most `most` entries, and "truncated" says whether one would hold more. */
json_t *summary_of(const Review *review, const Manifest *manifest, size_t most);
bool summary_is_empty(const json_t *summary);
/* All that is not in a patch; and with `with_files`, the rest too. Safe on a terminal. */
void summary_print(const json_t *summary, bool with_files, FILE *out);
