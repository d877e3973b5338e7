/* Looks through a folder that is about to be mounted, for what a mount alone does not contain:
 * sockets and FIFOs, which work even when read-only, git's files that the host will run, and the
 * records of worktrees that git would take for deleted. */
#pragma once

#include "base/error.h"
#include "wire/layout.h"

/* Paths relative to the folder, parents first. */
typedef struct Protected {
    Strv pinned;    /* to be mounted on themselves, so that they cannot be renamed or removed */
    Strv read_only; /* likewise, and read-only */
    Strv hidden;    /* to be covered with an empty file or folder; see confine/hide.h */
} Protected;

/* `fd` is the source of `mount`, one of the layout's: a folder or not, and maybe O_PATH. Fails with
 * ERROR_MOUNT_REFUSED, naming it, on a FIFO, or a socket unless `sockets_blocked`. `out` stays
 * empty for a read-only mount. */
int inspect_mount(const Layout *layout, const LayoutMount *mount, int fd, bool sockets_blocked,
                  Protected *out, Error *error);
/* Adds `path` and the folders above it to `pinned`. */
void protected_pin(Protected *protected, const char *path);
void protected_clear(Protected *protected);
