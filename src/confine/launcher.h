/* Builds a native sandbox, as wire/launch.h describes. */
#pragma once

#include "base/error.h"

/* Returns in a new process, PID 1 of the sandbox, which still holds its capabilities there. The
 * calling process exits. A failure has been reported to the engine. */
int native_enter(Error *error);
/* The same, with another uid and gid inside. */
int native_enter_as(unsigned id, Error *error);
