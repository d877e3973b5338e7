/* What a policy's devices add to a sandbox: nodes, read-only files and variables. */
#pragma once

#include "policy/policy.h"
#include "wire/layout.h"

int devices_add_to_layout(const Policy *policy, Layout *layout, Strv *env, Error *error);
