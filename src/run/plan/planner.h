/* All that a policy and a runtime decide about a sandbox, worked out before anything is started. */
#pragma once

#include "sandbox/sandbox.h"
#include "store/image.h"

typedef struct Blueprint {
    Layout layout; /* for the backend */
    Setup setup;   /* for hutch-init */
    Strv env;
    Image *image; /* held open, so that its files stay; or NULL */
} Blueprint;

/* A refused mount is -EACCES. */
int blueprint_draw(const Engine *engine, const SandboxSpec *spec, const char *id, Blueprint *out,
                   Error *error);
void blueprint_clear(Blueprint *blueprint);

/* The size of the scratch space: `disk_mb`, unless `memory_mb` cannot hold that much. */
uint64_t scratch_bytes(const Policy *policy);
