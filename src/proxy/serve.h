/* Begins and ends sessions, and hands them connections, as the engine says. */
#pragma once

#include "base/error.h"

/* Serves the engine on `socket`. Returns when that has closed and every lease has been dealt with.
 */
int proxy_serve(int socket, Error *error);
