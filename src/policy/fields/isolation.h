/* What a backend's name means to the folders below backend/, which must know before one is chosen.
 * The rest of what a backend can do is in its Backend. */
#pragma once

#include "policy/policy.h"

#define DEFAULT_BACKEND "native"

/* Whether the backend of this name runs WebAssembly modules, and so no other program. False for
 * NULL, since no such backend is ever chosen by default or by level. */
bool backend_runs_modules(const char *name);
/* Whether the code is sure to see a host folder as it changes, not as it was at the start. */
bool policy_has_live_mounts(const Policy *policy);
