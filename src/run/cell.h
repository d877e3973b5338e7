/* A cell is a run in a persistent interpreter; see run/session/context.h. */
#pragma once

#include "run/executor.h"

/* Queues the run in the context that it names or implies, and sets its executor. */
int cell_enqueue(Run *run, Error *error);
