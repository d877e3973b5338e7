/* One piece of code or one command, from request to result: check, audit, get a sandbox, copy files
 * in, execute, collect, audit. Every front end comes through here. */
#pragma once

#include "run/request.h"
#include "run/session/session.h"
#include "run/streams.h"

/* Takes the contents of `request` and leaves it empty. With no `session` the run gets a fresh
 * sandbox, which has been killed by the time of `done`. */
Run *run_start(Engine *engine, Session *session, RunRequest *request, const RunHandler *handler,
               void *arg);
/* `done` follows, with STATUS_CANCELLED unless the code had already ended. */
void run_cancel(Run *run);
/* The result that `done` is given, for a `done` that would result_take() it. */
Result *run_result(Run *run);
/* NULL if it has none. */
Sandbox *run_sandbox(const Run *run);
