/* Requests to the drivers in src/language/assets, as hutch_request.py describes them. */
#pragma once

#include "run/executor.h"

void driver_put(Buf *request, char kind, const char *value);
void driver_put_all(Buf *request, char kind, const Strv *values);
/* The job's arguments, and those of its variables that its sandbox does not have already. */
void driver_put_job(Buf *request, const Job *job);
/* Ends the request and empties it. */
void driver_send(Stream *stream, Buf *request);

/* NOTE_DEADLINE. */
void driver_set_deadline(Stream *stream, uint64_t delay_ms, bool freezes);
void driver_signal(Stream *stream, int signal, bool whole_group);
