/* Writable mounts, which virtiofsd serves from inside the monitor's jail. */
#pragma once

#include "base/error.h"

/* virtiofsd's path, or what to install. */
int share_find_server(char **out, Error *error);

/* In a new process that still has the capabilities of the jail's user namespace: confines it and
 * becomes the server of `folder`, for the one client that waits on `listener`. */
int share_become_server(const char *program, const char *folder, int listener, Error *error);
/* Applies the server's seccomp filter, which refuses set-id modes. */
int share_refuse_set_id_modes(Error *error);
