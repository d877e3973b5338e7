/* The ext4 filesystem of a disk with a hard bound. */
#pragma once

#include "base/error.h"

/* Whether mkfs.ext4 is installed. */
bool disk_can_format(void);
/* Formats a device or a file. Blocks. */
int disk_format(const char *path, Error *error);
