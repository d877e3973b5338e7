/* The operating system that a sandbox sees: the host's /usr and an /etc of our own. */
#pragma once

#include "policy/policy.h"
#include "wire/layout.h"

int root_add_to_layout(const Policy *policy, Layout *layout, Error *error);
