/* RUN: a command in a sandbox whose root is the layers so far, and whose changes become the next.
 */
#pragma once

#include "builder/state.h"

int step_command(Step *step, Error *error);
