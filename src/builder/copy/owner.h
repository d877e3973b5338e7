/* The USER[:GROUP] of --chown, looked up in an image's own files. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* With no group, a name has its account's group, and a number the group of that number. */
int owner_find(int root, const char *text, uid_t *uid, gid_t *gid, Error *error);
