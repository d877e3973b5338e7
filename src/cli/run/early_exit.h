/* Lets `hutch run` exit before its sandbox is fully torn down. */
#pragma once

#include "run/session/engine.h"

/* For when the code has ended and its native sandbox has been sent SIGKILL. Exits with `status` at
 * once, leaving a process that waits for the kernel to finish and removes the cgroups, which takes
 * about a millisecond. Returns, having done nothing, where that would not be clean. */
void early_exit(Engine *engine, int status);
