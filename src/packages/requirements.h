/* What one installer is asked to install, and the run that does it. */
#pragma once

#include "base/digest.h"
#include "run/run.h"

#define PACKAGES_MAX 64

typedef enum ManagerKind { MANAGER_PIP, MANAGER_NPM, MANAGERS } ManagerKind;

typedef struct Requirements {
    ManagerKind manager;
    Strv names; /* sorted; none if this installer has nothing to do */
    const Language *language;
    char *interpreter; /* NULL for the system's */
    Policy *policy;    /* of the sandbox that is to use them */
    Network network;   /* the installer's */
    /* Of what decides the outcome: names, index, the way to it, runtime and image. */
    char key[SHA256_HEX_SIZE];
    /* For npm, where the same would be if its installer left install scripts to npm's default,
     * which from npm 12 on is to skip them. Empty for pip. */
    char old_key[SHA256_HEX_SIZE];
} Requirements;

/* A name is a package of the index with an optional version, never a URL, path or option. "pip:" or
 * "npm:" before it chooses the installer. */
int packages_check_names(const Strv *names, Error *error);

/* Picks `manager`'s share of the order. */
int requirements_make(const Engine *engine, const PackageOrder *order, ManagerKind manager,
                      Requirements *out, Error *error);
void requirements_clear(Requirements *wanted);

/* The installer's run. It writes the outcome to stdout, for a CacheWriter, and its progress to
 * stderr.
 */
int requirements_request(const Requirements *wanted, RunRequest *request, Error *error);
