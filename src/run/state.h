/* The inside of a Run, for the parts that carry one out. It goes through its phases in order, and
 * may skip to the end from any of them. The end is always reached through the loop, so no callback
 * finds its run freed beneath it. */
#pragma once

#include "limits/stopwatch.h"
#include "run/audit.h"
#include "run/request.h"
#include "run/session/session.h"
#include "sandbox/process.h"

/* How long a guest may make no progress with files before it is taken to be stalling. */
#define STALL_MS 60000

typedef enum RunPhase { WAITING, UPLOADING, EXECUTING, EXITED, COLLECTING, ENDING } RunPhase;

typedef enum Interruption { NOT_INTERRUPTED, TIMED_OUT, CANCELLED } Interruption;

/* What the result's status and hint are worked out from. */
typedef struct Evidence {
    Interruption interruption;
    bool out_of_cpu; /* the time that ran out was cpu_s */
    bool began;      /* the sandbox was asked to run the code */
    bool exited;     /* else `failure` says why not, unless the run was interrupted */
    Exit exit;
    Error failure;
    bool refused; /* the failure is the policy's doing */
    Usage usage;  /* of this run alone */
    Buf stderr_tail;
    Strv denial_hints;
    char *unreached_host; /* see sandbox_unreached_host(); or NULL */
} Evidence;

#define STDERR_TAIL_MAX 4096

struct Run {
    Engine *engine;
    RunRequest request;
    const RunHandler *handler;
    void *arg;
    Runtime runtime;
    Result result;
    Evidence evidence;
    Transcript transcript;

    Session *session; /* NULL if the run was refused one */
    Sandbox *sandbox; /* the session's */
    bool fresh;       /* the sandbox is this run's alone, and ends with it */
    bool pooled;
    bool keeps_place; /* what it waits for is work of its own, so its caller is not told */
    char *source;     /* the code's file inside, or NULL for a command */
    char *own_dir;    /* a path beneath SANDBOX_RUN, removed after the run if there is a `source` */
    Strv env;         /* the sandbox's, and this run's */

    RunPhase phase;
    SandboxWatcher watcher;
    AuditWaiter record; /* the run stands still while one of its two is queued */
    bool audited;
    struct event *timer, *step;
    Task *check; /* of the commands, while a worker has it */
    Error check_error;
    struct CacheLoan *cache;
    Packages *packages; /* that a running sandbox is to be given */
    Upload *upload;
    struct Collector *collector;
    struct Saving *saving;
    Error unsaved; /* why the snapshot that it was to leave was not taken */
    Usage usage_before;
    Stopwatch stopwatch;
    double began_ms, stalls_at_ms;

    const struct Executor *executor;
    void *executor_state; /* NULL unless the executor has something to free */
    Process *process;     /* the executor's, for input, pauses and signals; or NULL */
    bool process_takes_input, paused;
};

/* `failure` is NULL if the evidence says enough. */
void run_end(Run *run, const Error *failure);
/* The same, unless the whole sandbox is ending: then the reason comes with its `gone`. */
void run_fail(Run *run, const Error *failure);
/* As the code begins. The run's timer then asks for run_check_clock(). */
void run_start_clock(Run *run);
/* Whether it has time left. If so, the timer is set for the next check. */
bool run_check_clock(Run *run);
/* Whether it has used more than its cpu_s. */
bool run_check_cpu(Run *run);
/* Of its timeout, as of the last check. */
double run_time_left_ms(const Run *run);
void run_stop_clock(Run *run);
/* The sandbox is ended unless this is called again, or the phase ends, within that time. */
void run_expect_progress(Run *run, double within_ms);
