/* The store's one collector. An image is kept by a name or a lock. A layer is kept by an image that
 * is kept, by an entry of the build cache or by a lock. The counts are taken afresh from the
 * records each time, so no crash can leave one wrong. */
#pragma once

#include "store/store.h"

typedef struct References {
    json_t *names;    /* for each image's id, a list of its names */
    json_t *images;   /* for each image's id, a list of its layers' ids */
    json_t *by_image; /* for each layer's id, how many images have it */
    json_t *by_cache; /* and how many entries of the build cache */
    size_t cache_entries;
    Error doubt; /* has a code if a record could not be read, which may name any layer */
} References;

/* Under the store's lock. */
int references_count(const Store *store, References *out, Error *error);
void references_clear(References *references);

/* Removes all that is not kept. While a record is in doubt, every layer is. */
int collect_garbage(const Store *store, Error *error);
/* Forgets the build cache, whose layers become garbage. Returns how many entries it had. */
int collect_build_cache(const Store *store, Error *error);
