/* How hutch talks to hutch-disk, which keeps one sandbox's disk:
 *
 *   hutch-disk keep PARENT BYTES     makes a disk beneath the folder PARENT, and removes it
 *   hutch-disk borrow FOLDER BYTES   only watches a folder that somebody else made
 *   hutch-disk sweep PARENT          removes the folders that no keeper holds
 *
 * For the first two, KEEPER_FD is a packet socket. A DiskReport comes out of it when the disk is
 * ready or cannot be had, and another just before the keeper kills the sandbox. One packet goes in:
 * the id of the sandbox's PID 1, with a handle to it. Closing the socket ends it all. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "limits/limiter.h"

#define KEEPER_FD 0

typedef struct DiskReport {
    Error error;
    DiskExcess excess;
    bool hard;
    char path[PATH_MAX]; /* a block device if `hard`, else a folder */
} DiskReport;
