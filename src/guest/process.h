/* STREAM_PROCESS: a process, with its descriptors carried as lanes. */
#pragma once

#include "guest/core/uplink.h"

/* Collects every process that ends, orphans too, as PID 1 must. */
int process_start_reaping(Error *error);

/* Takes Handover.pipes. */
void process_keep_pipes(const int pipes[static 2]);

StreamService process_serve;
