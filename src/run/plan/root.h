/* The operating system that a sandbox sees: the host's /usr and an /etc of our own. */
#pragma once

#include "policy/policy.h"
#include "system/copy.h"
#include "wire/layout.h"

/* `copy` is NULL under an image, and where none can be kept. */
int root_add_to_layout(const Policy *policy, const SystemCopy *copy, Layout *layout, Error *error);
/* Fits the system around the mounts that were added since. */
int root_finish_layout(const SystemCopy *copy, Layout *layout, Error *error);
