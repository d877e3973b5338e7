/* Names how a run ended, and tells the caller what to change. */
#pragma once

#include "run/executor.h"

typedef enum Interruption { NOT_INTERRUPTED, TIMED_OUT, CANCELLED } Interruption;

typedef struct Evidence {
    Interruption interruption;
    bool began;  /* the sandbox was asked to run the code */
    bool exited; /* else `failure` says why not, unless the run was interrupted */
    Exit exit;
    Error failure;
    bool refused; /* the failure is the policy's doing */
    Usage usage;  /* of this run alone */
    Buf stderr_tail;
    Strv denial_hints;
} Evidence;

#define STDERR_TAIL_MAX 4096

/* Sets the result's status, limit, exit code, signal and usage, and puts its hint first. */
void diagnose(const Job *job, const Evidence *evidence);
