/* The guest's one disk, and the two protocols in which it is served to a monitor. The guest chooses
 * the offsets, and a monitor that it had taken over would choose every byte. */
#pragma once

#include "backend/microvm/disk/volume.h"
#include "wire/boot.h"

#define DISK_BYTES (VOLUME_COUNT * VOLUME_BYTES)
#define DISK_TRANSFER_MAX (32 * MIB) /* NBD's default */

typedef struct Disk {
    Volume volumes[VOLUME_SCRATCH]; /* one that is zeroed reads as zeros */
    int sources;                    /* the folder that holds them by name */
    int stale;                      /* an eventfd, counted up when VOLUME_USR proves out of date */
    int scratch;
    uint64_t scratch_bytes; /* of that file, which is VOLUME_SCRATCH; or 0 */
    uint64_t unsynced_bytes;
} Disk;

/* A sparse file without a name in `folder`, which holds an empty filesystem. */
int disk_make_scratch(const char *folder, uint64_t bytes, Error *error);

/* Appends to `out`. These two return a negative errno for the guest. */
int disk_read(const Disk *disk, uint64_t offset, size_t size, Buf *out);
int disk_write(Disk *disk, uint64_t offset, const void *data, size_t size);

/* As a network block device, until the monitor hangs up or breaks the protocol. */
void disk_serve_nbd(Disk *disk, int socket);

/* As a file, for a monitor that can use nothing else. */
#define FUSE_DEVICE "/dev/fuse"
/* Makes `path`, and mounts a filesystem of one file there. Returns what serves it. */
int disk_mount_file(const char *path, Error *error);
void disk_serve_file(Disk *disk, int fuse);
/* For another process, before the file is opened. */
int disk_await_file(const char *path, Error *error);
