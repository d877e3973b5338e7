/* The listening socket and the connections that it has accepted. */
#pragma once

#include "server/http/router.h"

typedef struct Listener Listener;

/* Binds, and corrects `address` if it asked for any port. */
int listener_open(Service *service, const ApiList *apis, Address *address, Listener **out,
                  Error *error);
void listener_start(Listener *listener);
/* Accepts no more, and ends each connection once what it has queued is sent. */
void listener_finish(Listener *listener);
/* Cuts the connections that are left. Their calls are freed from the loop. */
void listener_free(Listener *listener);
