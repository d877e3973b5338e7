/* How much more memory this process and its sandboxes can have before the kernel must kill. */
#pragma once

#include "base/strv.h"

typedef struct Headroom {
    Strv cgroups; /* the folders of those above this process that have a limit */
    bool is_v1;
    uint64_t total_bytes; /* the machine's, or the least of those limits */
} Headroom;

/* After limiter_open(), which may move this process. */
void headroom_open(Headroom *headroom);
void headroom_close(Headroom *headroom);
/* Cached files count as free. */
uint64_t headroom_bytes(const Headroom *headroom);
