/* confine/copy_up.h for gVisor, which has no seccomp listeners. Its file server renames on the
 * host, so that is where the listener is. */
#pragma once

#include "base/error.h"

/* Forks a process that answers the renames of this one and of all that it starts. It has the same
 * rights, and ends with the PID namespace. gVisor caches the root at `spared` as its own alone, and
 * would not notice a folder there being made anew. */
int renames_start_listener(const char *spared, Error *error);
