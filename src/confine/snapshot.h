/* Scratch space that begins with the files of a snapshot: an overlay of them, so that a start costs
 * the same at any size. Both functions are for while the root's tmpfs is the current folder. */
#pragma once

#include "confine/trees.h"

/* Returns a mount that is attached nowhere, whose changes go to the folder `storage`. */
int snapshot_overlay(const Layers *layers, const char *storage, Error *error);
/* Mounts its folders on the scratch folders. The code made the links in it, and an absolute one
 * still leads to the host, so no path beneath those may be followed afterwards. */
int snapshot_cover_scratch(int overlay, const Layout *layout, Error *error);
