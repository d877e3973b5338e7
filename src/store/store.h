/* The store's folder, `images` in the state folder:
 *
 *   names/NAME             a link to ../data/ID
 *   data/ID/image.json     an image's record: its format, configuration and layers
 *   data/ID/root/          its files, flat and readable by all
 *   layers/ID/layer.json   a layer's record: its format, and the host ids that own its files
 *   layers/ID/files/       its files, in the form that overlayfs reads
 *   cache/KEY              a build step's result, which names layers
 *
 * Everything is made as a draft in data/, and comes to exist by one rename after it is on disk.
 * What is in use has a shared flock on its folder, which a crash releases. References change only
 * under the store's own lock, so the collector (store/tool/collect.h) sees all of them at once. */
#pragma once

#include "base/json.h"

#define STORE_ID_SIZE 33 /* hex digits and a NUL */
#define STORE_RECORD_MAX MIB

typedef struct Store {
    char *path;
    int dir, names, data, layers, cache;
} Store;

#define STORE_INIT {NULL, -1, -1, -1, -1, -1}

/* The folder may not exist yet. */
int store_path(char **out, Error *error);
/* Makes it if need be. */
int store_open(Store *store, Error *error);
void store_close(Store *store);
/* Waits for the store's lock. Returns a descriptor, and closing that unlocks. */
int store_lock(const Store *store, Error *error);

bool store_is_id(const char *text);
/* A record of any version. */
int store_read_record(int dir, const char *path, json_t **out, Error *error);
/* Refuses a record whose version is not from 1 to `newest`. Returns the version. */
int store_check_version(const json_t *record, int newest, Error *error);
/* The ids in a record's "layers". */
int store_record_layers(const json_t *record, Strv *out, Error *error);

/* A name may hold slashes, which the name of its link cannot. */
char *store_link_name(const char *name);
/* Sorted. */
int store_names(const Store *store, Strv *out, Error *error);
int store_remove_name(const Store *store, const char *name, Error *error);

/* A locked folder of data/ in which something is made. Closed as it is, it is garbage. */
typedef struct Draft {
    char id[STORE_ID_SIZE];
    int dir;
    char *path;
} Draft;

#define DRAFT_INIT {.dir = -1}

int draft_open(const Store *store, Draft *draft, Error *error);
void draft_close(Draft *draft);
/* Writes a new file in the draft, and waits for it to reach the disk. */
int draft_write_record(const Draft *draft, const char *name, const json_t *record, Error *error);
/* Renames the draft's entry `name` to `to` in the store's folder `dir`, under the store's lock. */
int draft_publish(const Store *store, const Draft *draft, const char *name, int dir, const char *to,
                  Error *error);
