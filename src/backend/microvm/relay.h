/* For a monitor that makes its own sockets, by path: carries what passes on them to and from those
 * that it would have been given. */
#pragma once

#include "backend/microvm/monitor.h"

/* In the process that is about to become the monitor, once it is confined: Landlock may let a
 * process connect only to sockets that were made under its own rules. */
int relay_start(const MonitorSetup *setup, Error *error);

/* Closes every descriptor but the standard three and these. A -1 among them is ignored. */
void close_all_but(const int *kept, size_t count);
