/* A policy's mounts, and what must come with them for their paths to work inside. */
#pragma once

#include "policy/policy.h"
#include "wire/layout.h"

/* Call it last, since what comes with a mount gives way to all else. A refused mount is
 * ERROR_MOUNT_REFUSED. */
int mounts_add_to_layout(const Policy *policy, Layout *layout, Error *error);
