/* Connects one run to this process's input, output, terminal and signals. */
#pragma once

#include "cli/common/outdir.h"
#include "run/run.h"

/* A loop that can wait on any kind of descriptor. NULL, with `error` set, on failure. */
struct event_base *console_new_base(Error *error);

typedef struct ConsoleOptions {
    bool json;    /* the result is printed at the end, instead of output as it comes */
    OutDir *out;  /* or NULL */
    bool applies; /* the project's changes, if the run succeeds */
    bool asks;    /* on the terminal, before a host is refused */
} ConsoleOptions;

/* Takes the contents of `request`, and returns hutch's exit status, or exits with it. */
int console_run(Engine *engine, RunRequest *request, const ConsoleOptions *options, Error *error);
