/* One entry of a server config's `pools`. */
#pragma once

#include "language/language.h"
#include "policy/policy.h"

typedef struct PoolSettings {
    const Language *language;
    Policy *policy;
    Strv preload;
    unsigned min, max;
    double idle_ttl_s;
    bool fork;
    bool long_lived, network_changes; /* of its sandboxes, as in Plan */
    bool follows_imports; /* `preload` is what its runs import first: see pool/imports.h */
} PoolSettings;

/* `out` needs clearing even after a failure. */
int pool_settings_parse(const json_t *entry, const Languages *languages, Policy *base,
                        const char *dir, PoolSettings *out, Error *error);
void pool_settings_clear(PoolSettings *settings);

/* Whether the language's interpreter can be started before there is any code. */
bool pool_starts_interpreter(const PoolSettings *settings);
