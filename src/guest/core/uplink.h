/* hutch-init's end of the channel to the engine, on descriptors 0 and 1. */
#pragma once

#include "wire/mux.h"

/* Takes a stream that the engine opened: attaches to it, or closes it when the work is done. On
 * failure the caller closes it with `error`. */
typedef int StreamService(Stream *stream, Reader *request, Error *error);

/* Runs the event loop until the channel closes, which is no failure, or breaks. */
int uplink_run(const MuxHandler *handler, Error *error);
/* For streams that the guest opens. */
Mux *uplink_mux(void);
