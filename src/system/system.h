/* What a sandbox without an image is shown of the installed system, besides /usr: a checked copy of
 * /etc, and folders for services. One System serves all sandboxes of a process. */
#pragma once

#include "base/loop/worker.h"
#include "policy/policy.h"
#include "system/copy.h"

typedef struct System System;

System *system_new(Workers *workers);
/* The workers must be idle. */
void system_free(System *system);

/* A new reference, or NULL if no copy can be kept. Only the first call may block to make one, so a
 * server makes that call before it listens. After that a thread replaces an outdated copy, which is
 * given meanwhile. */
SystemCopy *system_get(System *system);

/* If a failed program's last words name a file that was left out of /etc, what to do; or NULL. */
char *system_hint(const System *system, const Policy *policy, const char *stderr_tail);
