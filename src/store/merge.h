/* Putting something where a Layout has a folder of the system's mounted. See merge.c. */
#pragma once

#include "base/error.h"
#include "wire/layout.h"

/* Takes `path` out of the layout's MOUNT_DIVISIBLE mounts, so that a file or mount may go there.
 * The rest of a mount that held it is then shown entry by entry, which makes a start slower. */
int layout_make_room(Layout *layout, const char *path, Error *error);
