/* Threat levels: each sets the least isolation that a sandbox may have. A level only ever refuses;
 * it changes no setting. Each check fails with ERROR_DENIED, the reason and the fix. */
#pragma once

#include "backend/backend.h"
#include "wire/messages.h"

/* What a level above low asks of a backend, in a few words. */
const char *level_needs(Level level);
/* Whether the backend is of a kind that could meet the level, ready or not. */
bool level_could_use(const Policy *policy, const Backend *backend);

/* What the policy alone decides. */
int level_check_policy(const Policy *policy, bool long_lived, Error *error);
int level_check_snapshots(const Policy *policy, Error *error);
/* Before a start, what the backend promises. */
int level_check_backend(const Policy *policy, const Backend *backend, const Limiter *limiter,
                        Error *error);
/* After a start, what was applied. */
int level_check_applied(const Policy *policy, const LimiterInfo *limits, const Confinement *guest,
                        Error *error);
/* The longest that a sandbox may live, or 0 for any time. */
unsigned level_lifetime_s(const Policy *policy);
