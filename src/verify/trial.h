/* One run of hutch-probe, through the engine like any other, waited for. */
#pragma once

#include "run/run.h"

typedef struct Prober {
    Engine *engine;
    Layout tools; /* hutch-probe, and a file for Landlock to close */
} Prober;

int prober_load(Prober *prober, Error *error);

typedef struct Trial {
    Policy *policy; /* borrowed */
    Strv args;      /* after the program's name */
    bool cancel;    /* as soon as it prints */
    Status status;
    const char *limit;
    json_t *result;
} Trial;

/* Returns once the sandbox has gone. */
void trial_run(const Prober *prober, Trial *trial);
void trial_clear(Trial *trial);
/* A string of the result; "" for null. */
const char *trial_text(const Trial *trial, const char *key);
double trial_number(const Trial *trial, const char *key);
