/* Warm pools: sandboxes made ahead, each used once. run_start() takes one by itself when a request
 * for a fresh sandbox would behave in it exactly as in a cold one. */
#pragma once

#include "policy/policy.h"
#include "run/session/engine.h"

#define POOLS_MAX 32

/* `config` is a server config's `pools`, or NULL for the default: one for Python. Each entry is
 * {language, preload, min, max, idle_ttl_s, fork, long_lived, policy}, where `policy` overrides
 * `base` and has paths relative to `dir`. Filling happens in the background. `notice`, which may be
 * NULL, is told in a sentence whenever a pool cannot work as configured. Up to `by_demand` further
 * pools, at most POOLS_MAX, are opened for what keeps being asked for. */
int pools_start(Engine *engine, const json_t *config, size_t by_demand, Policy *base,
                const char *dir, void (*notice)(const char *text), Error *error);
/* Opens one of those now, for long-lived sandboxes under `base`. */
void pools_expect_long_lived(Engine *engine);
/* Releases the sandboxes that wait; runs in progress go on. Comes before engine_free(). */
void pools_stop(Engine *engine);

typedef struct PoolStats {
    const char *language;
    unsigned ready, starting; /* now */
    unsigned target;          /* between min and max, by recent demand */
    uint64_t hits, misses;    /* a miss is a run that suited the pool and found it empty */
    uint64_t expired, failures;
} PoolStats;

/* In the config's order. False past the last. */
bool pool_stats(const Engine *engine, size_t index, PoolStats *out);
