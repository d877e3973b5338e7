/* What a worker (store/tool/worker.h) may do. Stored files belong to the caller's range of ids, so
 * each of these moves the worker into a user namespace that has them. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define JAIL_SOURCE "source"

/* For removing, moving and measuring: the worker may do anything to the files, and is not confined.
 */
int jail_enter_as_owner(Error *error);

/* For reading and writing them. `root` becomes the root and current folder, with `source`, if that
 * is not NULL, mounted read-only on its folder JAIL_SOURCE. Afterwards the worker can make and
 * remove files of any owner in the range, and little else. */
int jail_enter(const char *root, const char *source, Error *error);
/* Its two halves, between which the worker can mount beneath its current folder, `root`. */
int jail_prepare(const char *root, const char *source, Error *error);
int jail_lock(Error *error);
/* As jail_enter(), for folders that are not all ours to make a root of. Where the kernel has
 * Landlock, no others can be opened. */
int jail_enter_folders(const Strv *readable, const Strv *writable, Error *error);
/* Until this, a jailed worker can open the caller's own files. From this on, what it makes belongs
 * to root as layers have it. */
int jail_become_root(Error *error);
/* How many ids a jailed worker has. */
unsigned jail_id_count(void);

/* In the parent: makes a folder that belongs to that root, for a worker to fill. */
int jail_make_folder(int dir, const char *name, Error *error);
