/* How the code of a run gets executed, once the sandbox is ready and the files are in. The run
 * keeps the clock, the output cap and the standard input; an executor only starts and stops. */
#pragma once

#include "run/state.h"
#include "run/streams.h"

typedef struct Executor {
    /* How long `stop` may take before the sandbox is killed instead. */
    unsigned grace_ms;
    bool freezes; /* as for process_set_deadline() */
    /* May be NULL. While it is false the run waits, off the clock, for run_wake(). */
    bool (*may_begin)(const Run *run);
    /* -ENOENT is a command that was not found. */
    int (*start)(Run *run, Error *error);
    /* Time is up, or the run is cancelled. run_finished() follows, but not from inside this call.
     */
    void (*stop)(Run *run);
    /* If there is an `executor_state`. At any point, also from inside run_finished(). No callback
     * may follow. */
    void (*free)(Run *run);
} Executor;

/* For executors. The process that pauses, signals and resizes go to, and with `takes_input` the
 * run's standard input too; NULL when it has ended. */
void run_use_process(Run *run, Process *process, bool takes_input);
void run_spawned(Run *run, uint32_t pid);
void run_process_writable(Run *run);
void run_output(Run *run, unsigned lane, const void *data, size_t size);
/* Text that is read for the hint as the end of stderr is, but is no output. */
void run_last_words(Run *run, const void *data, size_t size);
/* An interpreter's answer, which the result will keep. */
void run_keeps(Run *run, const void *data, size_t size);
void run_displayed(Run *run, json_t *bundle, bool is_main);
/* How long from now hutch-init should stop the code if it has heard nothing, or 0 for never. */
uint64_t run_backstop_ms(const Run *run);
/* With how the code ended, or with why it could not be run. */
void run_finished(Run *run, const Exit *exit, const Error *error);
/* For a run that has EXITED. It goes back to that if its caller has no room for the files yet. */
void run_collect(Run *run);
