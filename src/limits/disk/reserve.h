/* The part of the host's disk that is not for sandboxes. The audit log is written to it. */
#pragma once

#include <sys/vfs.h>

#include "base/error.h"

/* The bytes left before sandboxes that write are ended; 0 once that point has been reached, or the
 * like one for inodes. */
uint64_t reserve_headroom(const struct statfs *host);
/* Whether a disk can be made in `path`, or in the nearest folder above it that exists. One that is
 * a plain folder `inherits_noexec` from the host's mount. */
int reserve_check_host(const char *path, bool inherits_noexec, Error *error);
