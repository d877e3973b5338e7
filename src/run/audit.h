/* A run's two records in the audit log. Each is appended as by audit_append(). */
#pragma once

#include "run/request.h"
#include "run/session/engine.h"

/* Before the code starts, which it must not if this fails. `sandbox` may be NULL. */
int run_audit_start(const Engine *engine, const RunRequest *request, const char *id,
                    const Sandbox *sandbox, Error *error);
int run_audit_end(const Engine *engine, const Result *result, Error *error);
