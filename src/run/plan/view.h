/* Makes a sandbox look like a machine that has only the memory and CPUs of its policy, so that
 * programs which size themselves stay within the limits. It enforces nothing. */
#pragma once

#include "policy/policy.h"
#include "wire/layout.h"

/* Adds /sys and the files of SANDBOX_PROC. With `own_cpus`, the guest's kernel has just the
 * sandbox's CPUs, and describes them itself. */
int view_add_to_layout(const Policy *policy, bool own_cpus, Layout *layout, Error *error);
