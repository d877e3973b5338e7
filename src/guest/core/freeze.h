/* Stops every process of the sandbox, with SIGSTOP. This is no boundary: code can arrange to be
 * woken, and then runs within its limits. */
#pragma once

#include "guest/core/uplink.h"

/* Returns once they have stopped, or after a second. They go on when each freeze has its thaw. */
void freeze_all(void);
void thaw_all(void);

StreamService freeze_serve;
