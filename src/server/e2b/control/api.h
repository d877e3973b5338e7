/* The parts of E2B's protocol that stand outside a sandbox. */
#pragma once

#include "server/http/call.h"

/* What makes and ends sandboxes and templates, with a token of the server's. It answers for any
 * path, so it is the last to be asked. */
extern const Api E2B_CONTROL_API;
/* The hosts that getHost() gives. It is asked before PORTS_API, whose hosts have the same form. */
extern const Api E2B_PORTS_API;
