/* Carries a call to a port of a sandbox. */
#pragma once

#include "server/core/box.h"
#include "server/http/call.h"

/* As one HTTP exchange, on a connection of its own. The client's socket is handed over only once
 * the code has accepted an upgrade, so that it never sees a later request that was meant for
 * another. */
void forward_request(Call *call, Box *box, Port *port);
/* Accepts the call's upgrade itself, and carries whatever follows. */
void forward_tunnel(Call *call, Port *port);
