/* Runs a step's command in a sandbox, and shows its output. */
#pragma once

#include "builder/state.h"
#include "run/plan/planner.h"
#include "run/request.h"

/* Takes the contents of `request`. `tools` are further files for the sandbox. It fails unless the
 * command succeeds, and returns once nothing can write to the root's folder any more. */
int sandboxed_run(Build *build, RunRequest *request, const StepRoot *root, const Layout *tools,
                  Error *error);
void sandboxed_close(Build *build);
