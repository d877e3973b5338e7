/* The layers that a snapshot's files lie over, or are taken from. Paths are relative to their tops.
 */
#pragma once

#include <sys/stat.h>

#include "base/json.h"
#include "confine/overlay.h"

/* Finds what an overlay of them has at `path`. Returns the folder that holds it, or -ENOENT. */
int stack_find(const Layers *layers, const char *path, struct stat *status);
/* The folders that an overlay of them would merge at `path`. There may be none. */
void stack_descend(const Layers *layers, const char *path, Layers *out);
/* Makes a whiteout in `top` for each thing of theirs whose path is no key of `kept`. The value of a
 * key says whether that is a folder, which `top` must then have. Returns how many. */
int stack_hide_the_rest(const Layers *layers, const json_t *kept, int top, Error *error);
