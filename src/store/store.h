/* The image store, as hutch-image changes it. In the state folder:
 *
 *   images/names/NAME          a link to ../data/ID
 *   images/data/ID/image.json  the record, with the format's version
 *   images/data/ID/root/       the files
 *
 * An image exists from the one rename that makes its link. A folder of data/ with neither a link
 * nor a lock on it is garbage, whether from a crash, a removal or a replacement, and is collected.
 */
#pragma once

#include "base/json.h"

typedef struct Store {
    char *path;
    int dir, names, data;
} Store;

#define STORE_INIT {NULL, -1, -1, -1}

/* Makes it if need be. */
int store_open(Store *store, Error *error);
void store_close(Store *store);
/* Sorted. */
int store_names(const Store *store, Strv *out, Error *error);
int store_remove(const Store *store, const char *name, Error *error);
void store_collect(const Store *store);

/* An image in the making. Closed without a commit, it is garbage. */
typedef struct Draft {
    char id[33];
    int lock;
    char *scratch; /* an empty folder that goes at the commit */
} Draft;

int draft_open(const Store *store, Draft *draft, Error *error);
/* Makes the folder `root`, which is within the scratch folder, the image called `name`. */
int draft_commit(const Store *store, Draft *draft, const char *root, const json_t *record,
                 const char *name, Error *error);
void draft_close(Draft *draft);
