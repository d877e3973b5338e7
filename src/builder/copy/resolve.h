/* Follows links as if a folder were the root, without ever letting the kernel follow one. */
#pragma once

#include "base/error.h"

/* Says whether a link may be read. */
typedef bool LinkFilter(const void *arg, const char *path);

/* Gives the path, relative to `root` and free of links, to which `path` leads; "." for the root.
 * It need not exist. A link that `allowed` refuses is left as it is; `allowed` may be NULL. */
int resolve_in_root(int root, const char *path, LinkFilter *allowed, const void *arg, char **out,
                    Error *error);
/* Joins two relative paths, of which either may be ".". */
char *join_relative(const char *folder, const char *name);
