/* A cell is a run in a persistent interpreter; see run/session/context.h. */
#pragma once

#include "run/executor.h"

/* Queues the run in the context that it names or implies, and sets its executor. */
int cell_enqueue(Run *run, Error *error);
/* For a session with no context yet: starts the default one's interpreter. */
int cell_start_ahead(Session *session, const Runtime *runtime, Error *error);
