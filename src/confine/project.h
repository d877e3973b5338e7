/* A project as the code sees it: an overlay of the host's folder, which itself stays read-only. */
#pragma once

#include "confine/trees.h"

/* While the root is being built, with its tmpfs as the current folder. Returns a mount that is
 * attached nowhere. With `reviews` it is read-only, and shows the changes that are there already.
 */
int project_mount(const Tree *tree, bool reviews, Error *error);
