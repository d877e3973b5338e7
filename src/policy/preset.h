/* Presets: named sets of defaults. One never changes a key that a file, flag or request gave. */
#pragma once

#include "policy/policy.h"

/* Brings what the policy has from its preset within the ceiling's `max`. A key that was given is
 * left for its own rule to refuse. */
void preset_bound(Policy *policy, const Ceiling *ceiling);
