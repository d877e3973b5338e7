/* A Python that has imported some modules and saved itself, in a sandbox with nothing of any run
 * in it. It is kept in the cache folder, and made again when it is outdated or has served its turn.
 */
#pragma once

#include "run/session/session.h"

typedef struct SavedPython SavedPython;

/* What it depends on. Nothing of this need outlive the call that takes it. */
typedef struct PythonSpec {
    Engine *engine;
    const char *who;
    Policy *policy; /* of the sandboxes that will start from it */
    const Runtime *runtime;
    const Strv *modules;
    const Strv *packages, *env; /* either may be NULL */
} PythonSpec;

/* `inside` is the saved Python's path in such a sandbox, or NULL with `why`. Its code is
 * EINPROGRESS while another makes it. */
typedef void SavedPythonFound(void *arg, const char *inside, const Error *why);

/* Why no sandbox under `policy` can start from one, or NULL. It follows "since". */
const char *saved_python_obstacle(const Engine *engine, const Policy *policy);

/* One sandbox's use of it. */
int saved_python_open(const PythonSpec *spec, SavedPython **out, Error *error);
/* For SessionSpec. */
const char *saved_python_folder(const SavedPython *saved);
/* Makes it first if need be. Otherwise `found` is called from within this. */
void saved_python_find(SavedPython *saved, SavedPythonFound *found, void *arg);
/* What was found did not start, for that reason. `found` is called again. */
void saved_python_refuse(SavedPython *saved, const char *reason);
/* Cancels the making of it. NULL is accepted. */
void saved_python_free(SavedPython *saved);
