/* A set-gid folder is harmless and a set-id file is not, but a filter cannot tell which of them a
 * chmod names. So it refuses both, and hutch-init changes a folder's mode on the caller's behalf.
 */
#pragma once

#include <linux/seccomp.h>

#include "base/macro.h"

/* If `call`, taken from `listener`, is a chmod of a folder or of nothing, does it and returns true,
 * with 0 or a negative errno in `result`. */
bool folder_mode_serve(int listener, const struct seccomp_notif *call, int *result);
