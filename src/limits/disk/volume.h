/* A hard bound: an ext4 filesystem of the disk's size, in a sparse file on a loop device. The file
 * has no name and the mount is attached nowhere on the host, so the kernel frees all of it when the
 * last process that uses it ends, however that comes about. */
#pragma once

#include "base/error.h"

typedef struct Volume {
    int file, mount;
    char device[32];
} Volume;

/* In the folder `parent`. -ENOTSUP if this host or caller cannot have one at all. */
int volume_make(const char *parent, uint64_t bytes, Volume *out, Error *error);
/* How much of the host's disk it takes. */
uint64_t volume_footprint(const Volume *volume);
/* Drops what has not been written yet, which would cost time and the host's space for nothing. */
void volume_discard(Volume *volume);
