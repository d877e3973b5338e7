/* Walking a tree of files that somebody else made. */
#pragma once

#include "base/json.h"

/* Opens `path` as if the folder `root` were /, so that no link leads out of it. */
int open_in_root(int root, const char *path, int flags);
/* Follows no link. NULL sets errno. */
DIR *open_dir_beneath(int dir, const char *path);
/* The next name but "." and "..", or NULL. */
const char *next_entry(DIR *entries);
/* The disk space that `name` and all beneath it take, as far as it can be read. `counted` is a set
 * of inodes that are left out, to which this adds; or NULL. */
uint64_t tree_disk_usage(int dir, const char *name, json_t *counted);
/* Removes the folder `path` and all in it, however deep. Nothing else may be writing to it. */
int tree_remove(int dir, const char *path);
