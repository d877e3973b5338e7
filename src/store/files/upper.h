/* Makes a layer of the upper folder that a sandbox has left. */
#pragma once

#include "base/error.h"

#define LAYER_ENTRIES_MAX 2000000

/* Removes its sockets, and what overlayfs noted about the mount that it was part of. Refuses one
 * that is deeper, or has more files, than a layer may. */
int upper_tidy(int upper, Error *error);
