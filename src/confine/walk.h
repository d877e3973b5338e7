/* A bounded walk through a folder of the host's that is about to be mounted. It follows no link. */
#pragma once

#include "base/error.h"

#define WALK_ENTRIES_MAX 2000000
#define WALK_DEPTH_MAX 128

typedef struct WalkEntry {
    int dir;
    const char *dir_path, *path; /* relative to the top, which is "" */
    const char *name;
    unsigned type; /* DT_DIR and the like */
} WalkEntry;

/* A caller's own state begins with this. */
typedef struct Walk Walk;
struct Walk {
    /* Calls walk_into() for the folders that it wants to see inside. */
    int (*visit)(Walk *walk, const WalkEntry *entry, Error *error);
    bool writable; /* the code can change modes here, and so open a folder that is closed now */
    size_t entries;
    unsigned depth;
};

/* Visits the entries of the folder `fd`, which may be O_PATH. */
int walk_top(Walk *walk, int fd, Error *error);
/* Likewise, if `entry` is a folder. */
int walk_into(Walk *walk, const WalkEntry *entry, Error *error);
