/* What a caller may do to a run that is under way. */
#pragma once

#include "run/request.h"

/* It asks its handler's last question again. */
void run_wake(Run *run);
/* Back-pressure. At most MUX_WINDOW bytes of output follow a pause. The clock runs on. */
void run_pause_output(Run *run, bool paused);
/* Takes all of `data`, and returns whether more is welcome. A size of 0 ends the input. */
bool run_input(Run *run, const void *data, size_t size);
/* To the process group of the code, if that is running. */
void run_signal(Run *run, int signal);
void run_resize(Run *run, uint16_t rows, uint16_t columns);
