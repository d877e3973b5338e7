/* How the code of a run gets executed, once the sandbox is ready and the files are in. The run
 * keeps the clock, the output cap and the standard input; an executor only starts and stops. */
#pragma once

#include "run/run.h"

/* What an executor is given. All of it outlives the executor. */
typedef struct Job {
    Sandbox *sandbox;
    const RunRequest *request;
    const Runtime *runtime;
    Result *result; /* an interpreter adds to `results`, `error` and `state_lost` */
    bool fresh;     /* the sandbox is this run's alone, and ends with it */
    char *source;   /* the code's file inside, if the executor wants one */
    char *own_dir;  /* a path beneath SANDBOX_RUN, removed after the run if there is a `source` */
    Strv env;       /* the sandbox's, and this call's */
    void *state;    /* the executor's */
} Job;

typedef struct Executor {
    bool wants_source;
    /* How long `stop` may take before the sandbox is killed instead. */
    unsigned grace_ms;
    /* These two may be NULL. After a `claim` that succeeded, `free` follows. While `may_begin` is
     * false the run waits, off the clock, for job_wake(). */
    int (*claim)(Job *job, Error *error);
    bool (*may_begin)(const Job *job);
    /* -ENOENT is a command that was not found. `free` follows, whatever this returns. */
    int (*start)(Job *job, Error *error);
    /* Time is up, or the run is cancelled. job_finished() follows, but not from inside this call.
     */
    void (*stop)(Job *job);
    /* At any point, also from inside job_finished(). No callback may follow. */
    void (*free)(Job *job);
} Executor;

/* Runs the command, or the language's recipe, as processes. */
extern const Executor PROGRAM_EXECUTOR;
/* Runs code in a persistent interpreter; see run/context.h. */
extern const Executor CONTEXT_EXECUTOR;
/* Runs code in an interpreter that a pool has started. It comes already claimed. */
extern const Executor WARM_EXECUTOR;

/* Gives a fresh job its sandbox from a pool, and returns the executor to use; or NULL. */
const Executor *pools_take(Engine *engine, Job *job);

/* For executors. The process stream that pauses and resizes go to, and with `takes_input` the
 * run's standard input too; NULL when it has closed. */
void job_use_stream(Job *job, Stream *stream, bool takes_input);
void job_spawned(Job *job, uint32_t pid);
void job_stream_writable(Job *job);
void job_output(Job *job, unsigned lane, const void *data, size_t size);
/* Text that is read for the hint as the end of stderr is, but is no output. */
void job_last_words(Job *job, const void *data, size_t size);
/* An interpreter's answer, which the result will keep. */
void job_keeps(Job *job, const void *data, size_t size);
void job_displayed(Job *job, json_t *bundle, bool is_main);
/* How long from now hutch-init should stop the code if it has heard nothing, or 0 for never. */
uint64_t job_backstop_ms(const Job *job);
void job_wake(Job *job);
/* With how the code ended, or with why it could not be run. */
void job_finished(Job *job, const Exit *exit, const Error *error);
