/* One process in a sandbox, from the host's side. All that hutch starts inside is one of these. */
#pragma once

#include "sandbox/sandbox.h"

typedef struct Process Process;

/* All but `ended` may be NULL. Any of them may free the process. */
typedef struct ProcessHandler {
    /* `pid` is its id inside, as the guest claims it. */
    void (*started)(void *arg, uint32_t pid);
    /* From LANE_STDOUT, LANE_STDERR or LANE_CONTROL. */
    void (*output)(void *arg, unsigned lane, const void *data, size_t size);
    /* process_has_room() was false and no longer is. */
    void (*writable)(void *arg);
    /* After all of its output, and with the Process already gone. Exactly one of the two is NULL:
     * `why` is for a process that could not start, or whose sandbox ended first. */
    void (*ended)(void *arg, const Exit *exit, const Error *why);
} ProcessHandler;

int process_start(Sandbox *sandbox, const Command *command, const ProcessHandler *handler,
                  void *arg, Process **out, Error *error);
/* Kills its process group. No callback follows. NULL is accepted. */
void process_free(Process *process);

/* To LANE_STDIN or LANE_CONTROL. Takes all of `data`, and queues what cannot be sent yet. */
void process_write(Process *process, unsigned lane, const void *data, size_t size);
bool process_has_room(Process *process);
void process_close_input(Process *process);
/* At most MUX_WINDOW bytes of output follow a pause. */
void process_pause_output(Process *process, bool paused);
void process_resize(Process *process, uint16_t rows, uint16_t columns);
void process_signal(Process *process, int signal, bool whole_group);

/* Has hutch-init kill the process group in `delay_ms`, whatever the loop is doing by then; 0 is
 * never. With `freezes`, an interpreter and its call are frozen instead, until the next deadline.
 */
void process_set_deadline(Process *process, uint64_t delay_ms, bool freezes);

/* For an interpreter: a call begins. `driver_dir` is its driver's folder inside. */
void process_begin_call(Process *process, const char *driver_dir);
/* To the processes that the call has started. */
void process_signal_call(Process *process, int signal);
