/* The folders in /run and /var that installed services expect to write. A sandbox gets each as an
 * empty one in its scratch space; nothing of the host's is in them. */
#pragma once

#include "system/dpkg.h"
#include "system/survey.h"
#include "wire/layout.h"

/* Fills in the survey's `folders`. */
void folders_find(const Inventory *inventory, Survey *survey);
/* Leaves out those that would be in the way of anything in `layout`, so it comes after mounts. */
void folders_add_to_layout(const Strv *folders, Layout *layout);
