/* Builds a native sandbox, as wire/launch.h describes. */
#pragma once

#include "base/error.h"
#include "confine/launch/handover.h"

/* Returns in a new process, PID 1 of the sandbox, which still holds its capabilities there. The
 * calling process exits. A failure has been reported to the engine. */
int launcher_enter(Handover *out, Error *error);
/* The same, with another uid and gid inside. */
int launcher_enter_as(unsigned id, Handover *out, Error *error);
