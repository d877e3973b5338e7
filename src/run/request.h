/* What is decided about a run from its request alone. */
#pragma once

#include "run/executor.h"

/* Bounds, and paths that stay in the workspace. */
int request_validate(const RunRequest *request, Error *error);

/* The command policy. A refusal is -EPERM, and is added to the result's denials. It may be
 * slow, and is safe on a worker while the loop leaves the result alone. */
int request_check_commands(const Job *job, const Policy *policy, Error *error);

/* Whether, in a fresh sandbox, the code will be the workspace's file of its language's name. */
bool request_has_usual_place(const RunRequest *request, const Policy *policy);
/* Sets job->source, and adds the code to the request's files unless it is in the sandbox anyway. */
void request_place_code(RunRequest *request, Job *job);
