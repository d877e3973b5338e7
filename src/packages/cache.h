/* The cache of installed packages, in the state folder, which no sandbox can mount.
 *
 * To hold an entry is to have its folder open with a shared flock. No hutch process evicts an entry
 * that is held. Calls that are marked slow must not be made on the event loop. */
#pragma once

#include "base/error.h"

#define PACKAGE_ENTRY_BYTES_MAX (4096 * MIB)
#define PACKAGE_ENTRY_FILES "files"
#define PACKAGE_ENTRY_SIZE "size"
#define PACKAGE_PARTIAL_PREFIX "partial-"

/* The cache's folder, which may not exist yet. */
int package_cache_path(char **out, Error *error);

/* Returns a descriptor that holds the entry, or a negative errno. Unless it may `wait`, which is
 * slow, it can miss an entry that another process is looking at. */
int package_entry_hold(const char *cache, const char *key, bool wait);
/* Notes that the entry was in use until now, and closes `*entry` if it is open. */
void package_entry_release(int *entry);

/* Slow. Makes the folder `name` of the cache, which the caller holds, the entry `key`, and returns
 * a descriptor that holds that. If another process was quicker, its entry stays. First evicts as
 * needed to keep the cache within `bytes_max`, or fails if what is held leaves no room. */
int package_cache_add(const char *cache, const char *name, const char *key, uint64_t bytes_max,
                      Error *error);
/* Slow. Deletes the files of evicted entries, and of partial ones that nobody holds. */
void package_cache_sweep(const char *cache);
