/* --ask: asks on the terminal before a host is refused. The loop goes on meanwhile, and with it the
 * timeout and the limits. */
#pragma once

#include "run/session/engine.h"

typedef struct Asker Asker;

/* For the sandbox that has `policy`. `busy` hears when a question takes the terminal, which the
 * code must then neither read nor write, and when it gives it back. */
int asker_new(Engine *engine, Policy *policy, void (*busy)(void *arg, bool asking), void *arg,
              Asker **out, Error *error);
/* NULL is accepted. */
void asker_free(Asker *asker);
