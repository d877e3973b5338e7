/* Which parts of the host may be shown to a sandbox. */
#pragma once

#include "policy/policy.h"

/* Resolves `source`. If that would expose /, a whole home, credentials, /proc, /sys, hutch's state
 * or an engine socket, fails with ERROR_MOUNT_REFUSED and the reason. Otherwise gives the path
 * without links, which is the one to mount. */
int mount_check_source(const char *source, bool writable, char **resolved, Error *error);

/* Whether the normalised `path` is, by its name alone, in a place of the system's of which no part
 * may be shown. */
bool mount_is_forbidden(const char *path);

/* Fails if a mount at `target`, a normalised path, would take a place of the sandbox's own. */
int mount_check_target(const char *target, Error *error);

/* Where `cwd` is in no mount but leads into one through a link on the host, makes it the real path.
 * It looks the path up on the host, so it is for the caller's own flags and never for a request. */
void mount_resolve_cwd(Policy *policy);

/* Whether the code may choose the contents of `name` in the absolute folder `dir`, neither of which
 * need exist: only where a writable mount would let it. An empty name stands for all of `dir`. */
int mount_check_destination(const char *dir, const char *name, Error *error);
