/* What `hutch doctor` finds out about one thing. */
#pragma once

#include "backend/backend.h"
#include "run/session/engine.h"

typedef enum FindingStatus {
    FINDING_OK,
    FINDING_LIMITED, /* works, and protects less than it could */
    FINDING_MISSING,
} FindingStatus;

/* Plain data, since some are filled in by a child process. */
typedef struct Finding {
    FindingStatus health;
    char detail[512];
    char fix[1024];
} Finding;

/* `fix` may be NULL. */
printf_like(4, 5) void finding_set(Finding *finding, FindingStatus health, const char *fix,
                                   const char *format, ...);

/* Each of these does to the calling process what a sandbox would, so it must run in a child
 * process. */
void probe_kernel(Finding *out);
void probe_container(Finding *out);
void probe_namespaces(Finding *out);
void probe_proc(Finding *out);
void probe_seccomp(Finding *out);
void probe_landlock(Finding *out);
void probe_idmap(Finding *out);

/* These run real sandboxes, which the audit log records. */
void trial_limits(Engine *engine, Finding *out);
void trial_backend(Engine *engine, const Policy *policy, const Backend *backend, Finding *out);
