/* What runs in a new box before its client is answered: the script that adds the account `user`,
 * or else its template's start and ready commands. */
#pragma once

#include "server/e2b/sandbox.h"

#define STARTUP_TIMEOUT_S 55 /* the clients give a request 60 */

/* For a box that is not ready yet. Sets e2b->startup, and later clears that and perhaps sets
 * e2b->start_failure. A failure leaves the box running. */
void startup_begin(E2bSandbox *e2b);
/* `over` hears of the end, which may be the sandbox's. It replaces an earlier one; NULL is none. */
void startup_listen(Startup *startup, void (*over)(void *arg, const Error *why), void *arg);
