/* A run's code: whether its commands are allowed, and where its file goes. */
#pragma once

#include "run/state.h"

/* The command policy. A refusal is ERROR_DENIED, and is added to the result's denials. */
int code_check_commands(Run *run, const Policy *policy, Error *error);

/* Whether, in a fresh sandbox, the code will be the workspace's file of its language's name. */
bool code_has_usual_place(const RunRequest *request, const Policy *policy);
/* Sets run->source, and adds the code to the request's files unless it is in the sandbox anyway. */
void code_place(Run *run);
