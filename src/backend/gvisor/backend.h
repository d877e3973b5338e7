/* What running on gVisor takes, whether hutch starts runsc or a container engine does. */
#pragma once

#include "backend/backend.h"

/* For the kernel, the file server and the stubs, on top of the policy's limits. */
Limits gvisor_allowance(const Policy *policy);
/* Adds the shim of guest/shims/gvisor_shim.c. */
void gvisor_add_shim(Layout *layout);
