/* The host ids behind the accounts of a writable root. Stored layers are owned by the same ids, so
 * they need no conversion when they are mounted. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* The ids inside run from 0 to `nobody` and one beyond, as in a container. */
#define ID_RANGE_SIZE 65536U

typedef enum IdSource {
    IDS_SINGLE,      /* root inside is the only id: the caller's own, or nobody's for root */
    IDS_SUBORDINATE, /* root inside is the caller; the rest are from /etc/subuid and subgid */
    IDS_SPARE,       /* for the host's root: all are ids that nobody on the host has */
} IdSource;

typedef struct IdRange {
    IdSource source;
    uid_t root_uid, next_uid; /* the host ids of 0 and of 1; the others follow the second */
    gid_t root_gid, next_gid;
} IdRange;

/* The best that this host gives the caller. It asks for the caller's name, which a static program
 * cannot, so it is in id_range_find.c. */
int id_range_find(IdRange *out, Error *error);

/* The path of newuidmap or newgidmap, or NULL. They are set-uid, so PATH is not searched. */
char *id_range_find_mapper(const char *name);

/* Writes the maps of the new user namespace that `pid` is in. */
int id_range_map(const IdRange *range, pid_t pid, Error *error);

/* For a single-threaded helper that works on stored files: moves it into a user namespace with
 * these ids, and a mount namespace, in which it has every capability. It keeps its host id, and so
 * can still open the caller's paths, until it calls id_range_become_root(). */
int id_range_enter(const IdRange *range, Error *error);
/* In such a namespace. What the process makes from here on belongs to root as layers have it. */
int id_range_become_root(const IdRange *range, Error *error);
