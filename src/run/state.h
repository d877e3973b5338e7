/* A Run, for run.c and run_streams.c alone. */
#pragma once

#include "packages/packages.h"
#include "run/cache.h"
#include "run/collect.h"
#include "run/diagnosis.h"
#include "sandbox/upload.h"

typedef enum Phase { WAITING, UPLOADING, EXECUTING, EXITED, COLLECTING, ENDING } Phase;

struct Run {
    Job job; /* first, so that an executor's Job is its Run */
    Engine *engine;
    RunRequest request;
    Runtime runtime;
    Result result;
    Evidence evidence;
    const RunHandler *handler;
    void *arg;

    Phase phase;
    SandboxWatcher watcher;
    AuditWaiter record; /* the run stands still while one of its two is queued */
    struct event *timer, *step;
    Task *check; /* of the commands, while a worker has it */
    Error check_error;
    CacheLoan *cache;
    Packages *packages; /* that a running sandbox is to be given */
    Upload *upload;
    Collector *collector;
    const Executor *executor;
    bool executor_live, audited, pooled;
    Usage usage_before;
    double began_ms, stalls_at_ms;

    Stream *stream;
    bool stream_takes_input, paused;
};
