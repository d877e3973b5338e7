/* An entry of the package cache that is still being received. Every call may be slow, so none is
 * for the event loop.
 *
 * An installer sends its outcome as records: a kind (1 byte), the size of a relative path (2), the
 * size of the contents (8), the path and the contents. The kinds are f for a file, x for one that
 * can be executed, l for a symbolic link, and a lone "." with no path to end. All of it is hostile.
 */
#pragma once

#include "base/error.h"

#define CACHE_ENTRY_FILES_MAX 200000

typedef struct CacheWriter CacheWriter;

/* Makes the folder `cache` if need be. */
int cache_writer_new(const char *cache, CacheWriter **out, Error *error);
/* After a failure the CacheWriter can only be freed. */
int cache_writer_feed(CacheWriter *writer, const void *data, size_t size, Error *error);
/* Makes it the entry `key`, whole or not at all, as package_cache_add() does. */
int cache_writer_commit(CacheWriter *writer, const char *key, uint64_t cache_bytes_max,
                        Error *error);
/* Removes it unless it was committed. NULL is accepted. */
void cache_writer_free(CacheWriter *writer);
