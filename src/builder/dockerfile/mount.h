/* The options of RUN --mount. Their variables are not yet expanded. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

typedef struct RunMount {
    bool binds;   /* else it is a cache or a tmpfs: a folder whose changes are dropped */
    Strv options; /* NAME=VALUE, with each option's main name: target, source, from, uid, gid, mode
                   */
} RunMount;

int run_mount_parse(const char *text, RunMount *out, Error *error);
void run_mount_clear(RunMount *mount);
