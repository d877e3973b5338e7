/* Packages for a sandbox. They are installed by pip or npm in another sandbox, which reaches only
 * the index, and kept in a cache. A new sandbox sees the cache read-only; one that is running
 * already can get no new mount, and is given a copy. */
#pragma once

#include "run/plan/planner.h"
#include "run/run.h"

#define PACKAGES_MAX 64

typedef struct Packages Packages;

/* A sandbox that is running already. */
typedef struct CopyTarget {
    const Strv *held; /* what it has, from packages_note_held() */
    const char *who;  /* asks for more */
} CopyTarget;

typedef struct PackagesHandler {
    /* A line from an installer, safe to print. Must not free the Packages. */
    void (*progress)(void *arg, const char *line);
    /* At most once, unless they were ready from the start. Must not free them either. */
    void (*done)(void *arg, const Error *why);
} PackagesHandler;

/* A name is a package of the index with an optional version, never a URL, path or option. "pip:" or
 * "npm:" before it chooses the installer. */
int packages_check_names(const Strv *names, Error *error);

/* Begins to install what the cache lacks of spec->packages. `target` is NULL for a new sandbox.
 * `*out` stays NULL if there are none, and may be set on failure. */
int packages_order(Engine *engine, const SandboxSpec *spec, const CopyTarget *target,
                   const PackagesHandler *handler, void *arg, Packages **out, Error *error);
/* Lets the cache evict them. An install that nobody else waits for is cancelled. This and all below
 * accept NULL. */
void packages_free(Packages *packages);
bool packages_are_ready(const Packages *packages);

/* For a new sandbox. If it is `long_lived`, its runtimes will also look where copies go. */
void packages_show(const Packages *packages, bool long_lived, Blueprint *blueprint);
/* For a running one: adds to the request's files what is not among the sandbox's `held`. */
int packages_copy(Packages *packages, const Strv *held, RunRequest *request, Error *error);
void packages_note_held(const Packages *packages, Strv *held);
