/* Decides what a sandbox's /etc holds. */
#pragma once

#include "base/error.h"
#include "system/dpkg.h"
#include "system/survey.h"
#include "wire/layout.h"

/* Accounts and name resolution, which are the sandbox's own under an image too. */
void etc_add_own_files(Layout *layout);
/* Name resolution alone, for a writable root, whose accounts are its image's. */
void etc_add_host_names(Layout *layout);
/* For when no copy can be kept: mounts of those parts of /etc that need no checking. */
void etc_add_public_mounts(Layout *layout);
/* Makes the folder "etc" in `dir`. */
int etc_copy(const Inventory *inventory, int dir, Survey *survey, Error *error);
