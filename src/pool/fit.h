/* Whether a run would behave in a pool's sandbox exactly as in a cold one. */
#pragma once

#include "pool/settings.h"
#include "run/state.h"

/* Why no sandbox of these settings may be made ahead, or NULL. */
const char *pool_obstacle(const PoolSettings *settings);
/* `runtime` is the pool's. */
bool pool_fits(const PoolSettings *settings, const Runtime *runtime, const Run *run);
bool pool_fits_long_lived(const PoolSettings *settings, const Policy *policy, bool network_changes);
/* Whether an interpreter that has imported `preload` would have had to start with it. */
bool variable_is_read_early(const char *assignment, const Strv *preload);
/* With our driver, and started in one step. */
bool language_is_python(const Language *language);
