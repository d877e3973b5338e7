/* Walking a tree of files that somebody else made. */
#pragma once

#include "base/macro.h"

/* Opens `path` as if the folder `root` were /, so that no link leads out of it. */
int open_in_root(int root, const char *path, int flags);
/* Follows no link. NULL sets errno. */
DIR *open_dir_beneath(int dir, const char *path);
/* The next name but "." and "..", or NULL. */
const char *next_entry(DIR *entries);
