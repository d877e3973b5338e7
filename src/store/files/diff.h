/* Cuts layers from a tree to which an image's archives are applied one after another. An archive
 * cannot simply be unpacked as a layer: it may write through a link, or link to a file, that an
 * earlier one made, and it need not list the folders above its files. */
#pragma once

#include "base/json.h"

/* Fills the empty folder `layer` with whiteouts and hard links for what has changed in `tree`.
 * `known` is the state of the tree at the last cut, or an empty object, and is brought up to date.
 * Files must be replaced between cuts, never written in place. */
int diff_cut(int tree, json_t *known, int layer, Error *error);

/* Whether the filesystem of `dir` can hold a whiteout. One that is itself an overlay cannot. */
bool diff_is_possible(int dir);
