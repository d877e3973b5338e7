/* Finds what a Layout's `hide` covers. A file is known by its inode, so that a hard link to it or a
 * second mount of it is covered too. */
#pragma once

#include <sys/types.h>

#include "confine/inspect.h"

/* In one mount. Each costs the sandbox a mount of its own. */
#define HIDDEN_MAX 1024

typedef struct FileId {
    dev_t device;
    ino_t inode;
} FileId;

typedef struct Hidden {
    FileId *ids; /* sorted */
    size_t count;
} Hidden;

/* What the patterns match in all of the layout's mounts, and everything beneath that. */
int hidden_find(const Layout *layout, Hidden *out, Error *error);
void hidden_clear(Hidden *hidden);

/* Adds to `out` each name that those files have in `mount`, whose source is open as `fd`. Fails
 * with ERROR_MOUNT_REFUSED if the source is one of them itself. */
int hidden_locate(const Hidden *hidden, const LayoutMount *mount, int fd, Protected *out,
                  Error *error);

/* Whether a pattern of the layout's names the host's `path`. */
bool hidden_matches(const Layout *layout, const char *path);
