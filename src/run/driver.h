/* Requests to the drivers in src/language/assets, as hutch_request.py describes them. */
#pragma once

#include "run/state.h"

void driver_put(Buf *request, char kind, const char *value);
void driver_put_all(Buf *request, char kind, const Strv *values);
/* The run's arguments, and those of its variables that its sandbox does not have already. */
void driver_put_run(Buf *request, const Run *run);
/* Ends the request and empties it. */
void driver_send(Process *process, Buf *request);
