/* What runs take from the folders above this one. Installing packages and filling pools both start
 * sandboxes of their own, so they are built on runs, and are reached through these tables. */
#pragma once

#include "language/runtime.h"
#include "sandbox/plan.h"
#include "sandbox/upload.h"

typedef struct Engine Engine;
typedef struct Run Run;
typedef struct Session Session;
typedef struct Packages Packages;

typedef struct PackageOrder {
    Policy *policy;
    const Runtime *runtime; /* or NULL */
    const Strv *names;      /* or NULL */
    /* For a sandbox that is running already, which can get no new mount and is given copies: what
     * it has, from `note_held`, and who asks for more. NULL for a new sandbox. */
    const Strv *held;
    const char *who;
} PackageOrder;

/* Neither may free the Packages. */
typedef struct PackagesHandler {
    /* A line from an installer, safe to print. */
    void (*progress)(void *arg, const char *line);
    /* At most once, unless they were ready from the start. */
    void (*done)(void *arg, const Error *why);
} PackagesHandler;

/* Each accepts NULL for its Packages. */
typedef struct PackageSupplier {
    /* Begins to install what the cache lacks. `*out` stays NULL if no package is named, and may be
     * set on failure. */
    int (*order)(Engine *engine, const PackageOrder *order, const PackagesHandler *handler,
                 void *arg, Packages **out, Error *error);
    bool (*are_ready)(const Packages *packages);
    /* For a new sandbox. If it is long-lived, its runtimes will also look where copies go. */
    void (*add_to_plan)(const Packages *packages, Plan *plan);
    /* For a running one: appends the files of those that are not among `held`. */
    int (*copy)(Packages *packages, const Strv *held, InputFile **files, size_t *count,
                Error *error);
    void (*note_held)(const Packages *packages, Strv *held);
    /* Lets the cache evict them. An install that nobody else waits for is cancelled. */
    void (*free)(Packages *packages);
} PackageSupplier;

typedef struct SandboxSupplier SandboxSupplier;

struct SandboxSupplier {
    /* If a sandbox that was made ahead suits this one-shot run, sets the run's session and returns
     * true. If its interpreter has been started too, it also sets the executor and its state. */
    bool (*take)(SandboxSupplier *supplier, Run *run);
    /* One that is long-lived, as session_new() would give it; or NULL. It may be NULL itself. */
    Session *(*take_long_lived)(SandboxSupplier *supplier, Policy *policy, bool network_changes);
};
