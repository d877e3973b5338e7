/* Has a Python import some modules and save itself, in a sandbox of its own, and stores what it
 * sends. See language/assets/hutch_saved.py. */
#pragma once

#include "run/session/session.h"

typedef struct Saver Saver;

typedef struct SaverSpec {
    Engine *engine;
    Policy *policy;
    const Language *language;
    char *program;
    Strv modules, packages;
    Policy *package_policy; /* by which those are installed */
    char *who;
} SaverSpec;

/* Makes `folder` and fills it. `done` may free the Saver, which `spec` must outlive. */
int saver_start(const SaverSpec *spec, const char *folder,
                void (*done)(void *arg, const Error *why), void *arg, Saver **out, Error *error);
/* NULL is accepted. */
void saver_free(Saver *saver);
