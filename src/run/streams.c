#include "run/streams.h"

#include "base/loop/timer.h"
#include "run/state.h"

void run_wake(Run *run) {
    event_soon(run->step);
}

bool run_input(Run *run, const void *data, size_t size) {
    if (!run->request.input_open)
        return false;
    run->request.input_open = size > 0;
    if (!run->process_takes_input) {
        buf_add(&run->request.input, data, size);
        return false;
    }
    if (size == 0)
        process_close_input(run->process);
    process_write(run->process, LANE_STDIN, data, size);
    return size > 0 && process_has_room(run->process);
}

void run_pause_output(Run *run, bool paused) {
    /* What a stopped program had written must get through, and there is only so much of it. */
    run->paused = paused && !run->evidence.interruption;
    if (run->process)
        process_pause_output(run->process, run->paused);
}

void run_signal(Run *run, int signal) {
    if (run->process)
        process_signal(run->process, signal, true);
}

void run_resize(Run *run, uint16_t rows, uint16_t columns) {
    run->request.terminal.rows = rows;
    run->request.terminal.columns = columns;
    if (run->process && run->request.terminal.wanted)
        process_resize(run->process, rows, columns);
}
