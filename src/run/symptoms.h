/* Hints for failures that the sandbox caused without a limit or a denial to show for it. */
#pragma once

#include "run/state.h"

/* For a run that failed. NULL if the failure looks like the code's own. `policy` is the sandbox's,
 * and `cwd` is where the run started. */
char *symptom_hint(const Evidence *evidence, const Policy *policy, const Isolation *isolation,
                   const char *cwd);
