/* Stored snapshots: the folder `snapshots` in the state folder, which only the caller can enter.
 *
 *   links/WHO=LINK           a symbolic link whose text is an id. It is what keeps that snapshot
 *   data/ID/snapshot.json    its record, whose members docs/snapshots.md lists
 *   data/ID/files/           the sandbox's files at their paths, owned as a layer's are
 *   data/ID/interpreters/    a folder for each, as guest/memory/image.h says
 *   data/ID/project/, repository/   the upper folders of its change set
 *
 * `files` is a layer in overlayfs's form, which lies over those of the snapshots in the record's
 * `lower`. These stay for as long as it does. A chain starts afresh every SNAPSHOT_LAYERS_MAX.
 *
 * LINK is its name, or else its id; or SAVED_SANDBOX and the id of a sandbox. A folder that is in
 * use, or being made, has a shared flock. One with no lock, no link and nothing over it is garbage.
 */
#pragma once

#include "base/json.h"

#define SNAPSHOT_FORMAT 1
#define SNAPSHOT_LAYERS_MAX 16
#define SNAPSHOT_RECORD "snapshot.json"
#define SNAPSHOT_FILES "files"
#define SNAPSHOT_INTERPRETERS "interpreters"
#define SNAPSHOT_DISK "disk" /* in place of the rest, where the record has "live" */
#define SAVED_SANDBOX "@"
/* Whose the command line's are. It is also the name of a server's one token, unless it has a list.
 */
#define DEFAULT_OWNER "default"

typedef struct Snapshot {
    unsigned references;
    char *id, *path;
    int dir;        /* locked */
    json_t *record; /* NULL for a draft */
} Snapshot;

/* Of one owner's snapshots together. 0 is no bound. */
typedef struct SnapshotQuota {
    uint64_t count, mb;
} SnapshotQuota;

/* `folder` is "links" or "data". It may not exist yet. */
int snapshots_path(const char *folder, char **out, Error *error);
int snapshot_check_name(const char *name, Error *error);

/* By its name or id. A NULL `who` finds DEFAULT_OWNER's names, and anybody's ids. */
int snapshot_open(const char *who, const char *name, Snapshot **out, Error *error);
/* These fail with -ENOENT. The second also finds one that has no link. */
int snapshot_open_link(const char *who, const char *link, Snapshot **out, Error *error);
int snapshot_open_id(const char *id, Snapshot **out, Error *error);
/* Makes the folder, or joins whoever has. */
int snapshot_draft(const char *id, Snapshot **out, Error *error);
int snapshot_read_record(Snapshot *snapshot, Error *error);
Snapshot *snapshot_ref(Snapshot *snapshot);
/* NULL is accepted. */
void snapshot_unref(Snapshot *snapshot);
DEFINE_CLEANUP(Snapshot, snapshot_unref)

/* Writes a draft's record, and then the link that its "who" and "link" name, in place of any other.
 * With no "link" it lasts as long as it is held. */
int snapshot_publish(Snapshot *draft, json_t *record, bool durable, Error *error);
bool snapshot_is_linked(const char *id, const json_t *record);
/* Returns whether it had a link. Its files go at a sweep after it is released. */
bool snapshot_unlink(const Snapshot *snapshot);
/* The names in `links` that begin with `start`, without that. */
int snapshot_links(const char *start, Strv *out, Error *error);

/* Appends the paths of its layers, lowest first. */
void snapshot_layers(const Snapshot *snapshot, Strv *out);
/* What a client is told of it. */
json_t *snapshot_summary(const Snapshot *snapshot);
