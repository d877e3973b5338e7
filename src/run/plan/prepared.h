/* Many of a layout's files are the same from one sandbox to the next. Mounting a folder of them
 * that was written earlier costs less than making each. */
#pragma once

#include "sandbox/plan.h"

/* For a finished plan. What it cannot prepare stays as it is. */
void prepared_mount_trees(Plan *plan);
