/* The policy of a build's steps. */
#pragma once

#include "policy/policy.h"

/* Gives it a writable root on disk, and finishes it. */
int build_settle_policy(Policy *policy, Error *error);
