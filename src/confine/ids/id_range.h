/* The host ids behind the accounts of a writable root. Stored layers are owned by the same ids, so
 * they need no conversion when they are mounted. */
#pragma once

#include "base/error.h"
#include "wire/ids.h"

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
