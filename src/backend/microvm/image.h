/* The image beneath a guest's writable root. Its layers belong to a range of the host's ids, so the
 * jail of such a guest has that range, and its processes are root of it. The guest is served the
 * layers as one read-only folder, and keeps its changes itself. */
#pragma once

#include "confine/trees.h"

/* In the jail's PID 1, before its root is built: becomes root of the guest's ids, and adds the
 * image to the jail's mounts at `target`. */
int image_enter(const Layout *guest, const char *target, Layout *jail, Trees *trees, Error *error);

/* What the disk's server does in place of identity_drop_privileges(). It must still read the files
 * of every account of the image, and so keeps the one capability for that. */
int image_keep_only_reading(Error *error);
