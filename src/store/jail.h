/* Confinement for the process that parses an image. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define JAIL_SOURCE "source"

/* Makes `work` the root and current folder of this freshly forked process, with a new folder
 * JAIL_SOURCE in it: `folder`, read-only, or an empty one for NULL. Keeps descriptors 0 and 1 only.
 * Afterwards the process can make and remove plain files, and little else. It dies with `parent`.
 */
int jail_enter(const char *work, const char *folder, pid_t parent, Error *error);
