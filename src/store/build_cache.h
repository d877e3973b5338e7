/* The results of build steps, by key. An entry keeps its layers until `hutch store prune`. A key is
 * a SHA-256 in hex, of everything that the result depends on. */
#pragma once

#include "store/stack.h"

#define BUILD_CACHE_FORMAT 1

/* Returns 1 and holds the entry's layers in the empty stack `out`, or 0 if there is no entry that
 * can be used. `value`, if not NULL, gets what was put with them. */
int build_cache_get(const char *key, LayerStack *out, json_t **value, Error *error);
/* Replaces any entry with that key. `value` may be NULL. Blocks until it is on disk. */
int build_cache_put(const char *key, const LayerStack *stack, const json_t *value, Error *error);

/* Reads the entry `key` of an open store: its layers' ids, and its value if that is not NULL. */
int build_cache_read(const Store *store, const char *key, Strv *layers, json_t **value,
                     Error *error);
