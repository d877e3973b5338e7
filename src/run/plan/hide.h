/* Turns a policy's `hide` into patterns of the host's paths, which mean the same in every mount. */
#pragma once

#include "policy/policy.h"
#include "wire/layout.h"

/* Once the policy's mounts are in the layout. */
void hide_add_to_layout(const Policy *policy, Layout *layout);

/* Whether `hide` names the host's `path`, in the mounts that the layout has so far. */
bool hide_names(const Policy *policy, const Layout *layout, const char *path);
