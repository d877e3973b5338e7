/* What a COPY or ADD moves, one file at a time. Items from the context travel to the confined
 * copier in a spool file, so that it sees nothing else of the host. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "store/checksum.h"

#define COPIED_ITEMS_MAX 2000000

typedef struct Item {
    const char *path; /* within the destination; "." is the destination as a folder */
    bool named;       /* a file that is itself a source, and so may become the destination */
    struct stat status;
    const char *link; /* a symbolic link's target, or the `path` of the same file; else "" */
    int fd;           /* has a regular file's contents at `offset`; or -1 */
    off_t offset;
    bool has_xattrs; /* `fd` is the file itself, and its extended attributes go with it */
} Item;

typedef int ItemSink(void *arg, const Item *item, Error *error);

/* Reads the contents in pieces. Returns the size of one, and 0 at the end. */
ssize_t item_read(const Item *item, off_t done, void *block, size_t size, Error *error);

typedef struct Spool {
    int fd;            /* or -1, to take the checksum alone */
    Checksum checksum; /* of names, modes and contents, but not of times or owners */
    uint64_t bytes, bytes_max;
} Spool;

/* An ItemSink for a Spool. Items lose their owners, so they become root's. */
int spool_add(void *arg, const Item *item, Error *error);
int spool_replay(int fd, ItemSink *sink, void *arg, Error *error);
