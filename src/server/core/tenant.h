/* Whoever holds one token. A tenant sees only its own sandboxes and has its own quota. */
#pragma once

#include "base/digest.h"
#include "server/core/budget.h"
#include "store/snapshot.h"

/* As a limit, or as what is in use. */
typedef struct Share {
    uint64_t runs, queued, sandboxes;
    uint64_t connections; /* in use: those with a request under way */
    uint64_t memory_mb;   /* promised, whether or not it is used */
} Share;

/* The limit of a tenant whose config gives none. */
#define NO_QUOTA UINT64_MAX

typedef struct Ledger {
    Share limit, used;
    uint64_t parked;     /* runs that were admitted, and wait without a place among `used.runs` */
    uint64_t lasting_mb; /* the part of used.memory_mb that long-lived sandboxes hold */
} Ledger;

typedef struct Tenant {
    char *name;
    char digest[SHA256_HEX_SIZE]; /* of the token; empty if there is none */
    bool is_operator;             /* see server/core/oversight/operator.h */
    Ledger account;
    Budget budget;
    SnapshotQuota snapshots; /* a 0 stands for the config's */
} Tenant;

typedef struct Tenants {
    Tenant *items;
    size_t count;
} Tenants;

#define SHARE_KEYS "concurrency", "queue", "sandboxes", "connections", "memory_mb"
/* Overrides `share` with those keys of `object`. */
int share_read(const json_t *object, Share *share, Error *error);
#define SNAPSHOT_QUOTA_KEYS "snapshots", "snapshot_mb"
int snapshot_quota_read(const json_t *object, SnapshotQuota *quota, Error *error);

/* From a config's `tokens`. Paths are relative to `dir`. */
int tenants_read(Tenants *tenants, const json_t *list, const char *dir, Error *error);
/* One with no quota of its own. `token` may be NULL. */
Tenant *tenants_add(Tenants *tenants, const char *name, const char *token);
/* Makes each budget large enough for a number of bodies of `body_mb`. */
void tenants_allow_bodies(const Tenants *tenants, uint64_t body_mb);
/* What all of their budgets hold, in bytes. */
uint64_t tenants_held(const Tenants *tenants);
void tenants_clear(Tenants *tenants);
/* Takes a time that does not depend on how near `token` is to a real one. It may be NULL. */
Tenant *tenants_find(const Tenants *tenants, const char *token);

/* $HUTCH_TOKEN, else the one in the state folder, which `create` makes if it is missing. `*path` is
 * that file, or NULL. */
int default_token(bool create, char **token, char **path, Error *error);
