/* A run's records in the audit log. Each is appended as by audit_append(). */
#pragma once

#include "run/request.h"
#include "run/result.h"
#include "run/session/engine.h"

/* Before the code starts, which it must not if this fails. `sandbox` may be NULL. */
int run_audit_start(const Engine *engine, const RunRequest *request, const char *id,
                    const Sandbox *sandbox, Error *error);

/* What the log keeps of a run beyond its result. Ready when zeroed. */
typedef struct Transcript {
    Buf output[2];       /* the start of stdout and of stderr, also of a run that is streamed */
    uint64_t printed[2]; /* in all */
    json_t *remedies;    /* by a denial's kind and target, what would allow it */
} Transcript;

void transcript_add_output(Transcript *transcript, const Engine *engine, bool is_stderr,
                           const void *data, size_t size);
/* `remedy` may be NULL. */
void transcript_add_denial(Transcript *transcript, const char *kind, const char *target,
                           const char *remedy);
void transcript_clear(Transcript *transcript);

/* `end`, and before it `output` if the settings keep any. */
int run_audit_end(const Engine *engine, const Result *result, const Transcript *transcript,
                  Error *error);
