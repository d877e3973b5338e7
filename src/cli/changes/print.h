/* Shows a change set's patch on standard output, and what is not in it on standard error. */
#pragma once

#include "changes/actions.h"

/* On a terminal it is coloured, with control characters escaped. Elsewhere `git apply` takes it. */
int print_diff(const ChangeSelection *selection, bool statistics, Error *error);
