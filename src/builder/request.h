/* What a build is asked for, and what comes of it. */
#pragma once

#include "policy/policy.h"
#include "store/checksum.h"

#define SCRATCH_IMAGE "scratch" /* the name of none */

typedef struct BuildRequest {
    const char *context;    /* a folder */
    const char *dockerfile; /* a path, "-" for standard input, or NULL for the context's */
    const char *target;     /* a stage's name, or NULL for the last */
    Strv names;
    Strv registries; /* from which missing images are pulled, besides Docker Hub */
    Strv args;       /* NAME=VALUE */
    Policy *policy;  /* of each RUN; see builder/policy.h */
    bool no_cache, no_pull, insecure;
    /* The rest are for a server's build, and otherwise NULL. */
    const char *tenant;         /* for the audit log; no cached step passes between tenants */
    const Strv *offered_images; /* see image_is_offered(). With these, nothing is pulled */
    const json_t *audit;        /* as for audit_open() */
} BuildRequest;

typedef struct BuildResult {
    char digest[DIGEST_SIZE];
    int exit_code; /* of the RUN that failed, or 0 */
} BuildResult;
