/* People add their variables, tokens among them, to a virtual environment's activation scripts.
 * Where those are not shown, scripts of hutch's take their place, so that `source` still works. */
#pragma once

#include "base/error.h"

typedef struct ActivateScript {
    const char *name;       /* relative to the environment */
    const char *assignment; /* how this shell begins to set _hutch_venv */
    const unsigned char *body;
    size_t size;
} ActivateScript;

/* Ends with a zeroed entry. */
extern const ActivateScript ACTIVATE_SCRIPTS[];

/* A file in hutch's state, made if need be, that activates the environment at `venv`. */
int activate_script_for(const ActivateScript *script, const char *venv, char **out, Error *error);
