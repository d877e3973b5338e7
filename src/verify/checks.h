/* `hutch verify`: probes the five boundaries and every limit under a given policy. */
#pragma once

#include "policy/policy.h"
#include "run/session/engine.h"

/* Gives {"isolation": {...}, "probes": [{"boundary", "name", "verdict", "detail"}]}, where a
 * verdict is "held", "failed" or "not_enforced". Fails only if no probe could be run. */
int verify_all(Engine *engine, const Policy *policy, json_t **out, Error *error);
