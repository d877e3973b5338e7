/* Landlock: a second filesystem boundary, which holds whatever the mounts show. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* From this version on, a socket that was made outside cannot be reached by its path. */
#define LANDLOCK_ABI_BLOCKS_SOCKETS 9

/* Each grants files or whole folders. NULL grants nothing, and nor does a path that is missing. */
typedef struct LandlockRules {
    const Strv *listable, *readable, *writable;
    const Strv *executable;
    bool signals_out;     /* may signal processes that are not under these rules */
    bool makes_whiteouts; /* character devices in what is writable. A filter must allow only 0:0 */
    const Strv *in_place; /* where files may be read and written, but not made or removed */
} LandlockRules;

/* The kernel's ABI version, or 0 if it has none that we can use. */
unsigned landlock_abi(void);

/* Confines this thread and all that it starts, with every right that the ABI knows. It must have
 * no-new-privileges set, or CAP_SYS_ADMIN. Returns the ABI version, or 0 if nothing could be
 * applied. */
int landlock_apply(const LandlockRules *rules, Error *error);
