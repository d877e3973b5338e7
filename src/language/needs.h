/* The program that runs some code, and what a sandbox needs in order to hold it. */
#pragma once

#include "language/language.h"
#include "policy/policy.h"
#include "wire/layout.h"
#include "wire/places.h"

/* Our Python modules and the launcher for Node.js. */
#define RUNTIME_LIB SANDBOX_ASSETS "/lib"

typedef struct Runtime {
    const Language *language; /* NULL for a command */
    char *program;            /* as the sandbox names it; NULL if there is none in particular */
    Strv prefixes;            /* host folders to show read-only, each at its own path */
    Strv links;               /* pairs of path and target: links that lead into the prefixes */
    Strv path;                /* folders that go before the default PATH */
    Strv env;
    Strv executes;   /* what `commands` implies: names, or absolute files and folders */
    Strv first_step; /* a command to go before the language's own, or empty */
    bool for_any;
} Runtime;

void runtime_clear(Runtime *runtime);
#define cleanup_runtime cleanup(runtime_clear)
