/* Sandboxes that are kept on the disk while no process of theirs runs. Each is a snapshot whose
 * record has `sandbox`, which is what clients are told of it. The disk is the only list of them.
 *
 * One that is to persist and has disk storage also keeps that disk in a snapshot's folder while it
 * runs, from which the next server recovers its files if this one is killed. */
#pragma once

#include "run/session/session.h"
#include "server/core/config.h"

/* ERROR_SANDBOX_GONE if the tenant has none with that id. One past its `delete_at` is unlinked. */
int saved_open(const Tenant *tenant, const char *id, Snapshot **out, Error *error);
/* Appends what clients are told of each, and returns how many there are. It is for a worker, unless
 * `list` is NULL: then it reads no record. */
int saved_list(const Tenant *tenant, json_t *list, Error *error);
/* Returns a new reference, or NULL to leave that one out. */
typedef json_t *SavedView(const json_t *record);
/* The same, with what `view` makes of each. A NULL `view` leaves all out. */
int saved_list_as(const Tenant *tenant, SavedView *view, json_t *list, Error *error);
/* Has a worker unlink those past their `delete_at`, unless one is already at it. */
void saved_unlink_lapsed(const Engine *engine, const Tenant *tenant);
/* Stores the changes that the caller has made to its record. */
int saved_update(Snapshot *saved, Error *error);
int saved_delete(const Engine *engine, const Tenant *tenant, const Snapshot *saved, Error *error);
/* The same for one of the tenant's other snapshots. */
int saved_delete_snapshot(const Engine *engine, const Tenant *tenant, const Snapshot *snapshot,
                          Error *error);
SnapshotQuota saved_quota(const Config *config, const Tenant *tenant);

/* Makes the folder. `path` gets that of the disk in it. */
int saved_make_disk(Engine *engine, Snapshot **out, char **path, Error *error);
/* Once its sandbox is ready. Takes `record`, which is as for one that is saved. */
int saved_publish_disk(Snapshot *disk, const Session *session, json_t *record, Error *error);
