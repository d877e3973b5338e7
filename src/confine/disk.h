/* Disk storage on its way into a sandbox. limits/disk has made it: a block device with a filesystem
 * of the right size, or a plain folder whose size is sampled. */
#pragma once

#include "confine/ids/identity.h"

/* A mount of all of the disk at `path`, attached nowhere, whose empty top folder belongs to the
 * identity. It is called when trees_open() is, for the same reason. Where the bound is sampled, it
 * also takes fallocate() from this process and all that it starts. */
int disk_open(const char *path, const Identity *identity, Error *error);
/* A mount of the filesystem on a device, attached nowhere. */
int disk_mount_device(const char *device, Error *error);
