/* Connects one run to this process's input, output, terminal and signals. */
#pragma once

#include "cli/common/outdir.h"
#include "run/run.h"

/* A loop that can wait on any kind of descriptor. NULL, with `error` set, on failure. */
struct event_base *console_new_base(Error *error);

/* Takes the contents of `request`, and returns hutch's exit status, or exits with it. With `json`
 * the result is printed at the end, else output as it comes. `out` may be NULL. */
int console_run(Engine *engine, RunRequest *request, bool json, OutDir *out);
