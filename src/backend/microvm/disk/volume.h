/* A read-only block image of some folders that holds none of their contents. It has a filesystem's
 * bookkeeping and a map from every other block to a place in a file, which is read when the guest
 * asks. So one for many gigabytes is made in seconds and takes a few megabytes. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define VOLUME_FORMAT 1 /* of a saved one */
#define VOLUME_BLOCK 4096
#define VOLUME_FILES_MAX 2000000

/* A run of blocks, padded with zeros. */
typedef struct Extent {
    uint32_t block;
    uint32_t type;     /* S_IFREG is read from the file; anything else is at `contents` */
    uint64_t size;     /* in bytes */
    uint64_t contents; /* an offset in the volume's bytes */
    uint64_t path;     /* likewise, of a path that starts with the name of a source */
    uint64_t stamp;    /* of a file's or folder's last change */
} Extent;

typedef struct Volume {
    const Extent *extents; /* by block */
    size_t extent_count;
    const char *bytes;
    void *mapping;
    size_t mapping_size;
} Volume;

typedef enum VolumeOwners {
    /* All is root's, whoever runs hutch. What lies in a folder that not everybody may read is left
     * out. */
    OWNERS_PUBLIC,
    /* These two are built in the monitor's user namespace, whose ids are already the sandbox's. */
    OWNERS_USER,  /* SANDBOX_UID or root */
    OWNERS_RANGE, /* each id is counted from GUEST_ROOT_ID, and set-id bits stay */
} VolumeOwners;

/* Writes the volume of `sources`, NAME=PATH each, to `fd`. One that does not exist is left out. */
int volume_build(const Strv *sources, VolumeOwners owners, int fd, Error *error);

int volume_open(int fd, Volume *out, Error *error);
void volume_close(Volume *volume);
/* Whether its folders are as they were, when its one source is at `path`. */
bool volume_is_current(const Volume *volume, const char *path);
/* `dir` holds the sources by name. -ESTALE if a file is no longer what the volume describes. */
int volume_read(const Volume *volume, int dir, uint64_t offset, void *data, size_t size);

/* For erofs.c, which does the building. */
struct stat;
uint64_t volume_stamp(const struct stat *status);
int volume_save(const Buf *extents, const Buf *bytes, int fd, Error *error);
