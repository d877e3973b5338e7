/* Snapshots as files, to move them to another machine. */
#pragma once

#include "store/snapshot.h"

int exchange_export(const Snapshot *snapshot, int output, Error *error);
/* With a NULL `name` it keeps the one that it had, unless `who` has a snapshot called so. */
int exchange_import(int input, const char *who, const char *name, Snapshot **out, Error *error);
