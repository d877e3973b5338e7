/* Started by root, the code runs as a uid that owns nothing. An id-mapped mount shows the files of
 * a folder's owner as the code's own, and stores what the code creates as that owner's. */
#pragma once

#include "confine/ids/identity.h"

/* `tree` is a mount that is not attached yet. Returns -EOPNOTSUPP if its filesystem cannot. */
int idmap_tree(int tree, const Identity *identity, Error *error);
/* The same for several that have one owner. */
int idmap_trees(const int *trees, size_t count, const Identity *identity, Error *error);
