/* Whether a run would behave in a pool's sandbox exactly as in a cold one. */
#pragma once

#include "pool/settings.h"
#include "run/state.h"

/* Why no sandbox of these settings may be made ahead, or NULL. */
const char *pool_obstacle(const PoolSettings *settings);
/* `runtime` is the pool's. */
bool pool_fits(const PoolSettings *settings, const Runtime *runtime, const Run *run);
