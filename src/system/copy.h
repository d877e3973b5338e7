/* The copy of /etc that is kept on disk, for every hutch of one user to mount. */
#pragma once

#include "base/error.h"
#include "system/survey.h"

typedef struct SystemCopy {
    char *etc; /* the folder to mount */
    Survey survey;
    int lock; /* while this is open no hutch removes the folder */
    unsigned references;
} SystemCopy;

/* The copy that matches the host, which is made first if there is none. That blocks, and may be
 * done on any thread. */
int system_copy_open(SystemCopy **out, Error *error);
/* The copy whose folder is `etc`, outdated or not; or NULL if it has gone. */
SystemCopy *system_copy_reopen(const char *etc);
/* False once somebody has emptied the cache by hand. */
bool system_copy_exists(const SystemCopy *copy);

/* Both accept NULL. */
SystemCopy *system_copy_ref(SystemCopy *copy);
void system_copy_unref(SystemCopy *copy);
DEFINE_CLEANUP(SystemCopy, system_copy_unref)
