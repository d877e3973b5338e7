/* Writes items into a root. The image's links are followed, but only within that root. */
#pragma once

#include "builder/copy/item.h"

/* `owner` and `mode` are "" if items keep theirs. */
typedef struct Placement {
    char *destination; /* ends with a slash if it must be a folder */
    char *owner, *mode;
    bool unpacks;             /* a source that is a tar archive gives its contents */
    bool dresses_destination; /* the item "." gives the destination its owner and mode */
    uint64_t bytes_max;
} Placement;

typedef struct Placer {
    int root;
    const Placement *placement;
    unsigned id_count; /* with 1, everything is root's */
    char *destination; /* free of links, and relative to the root */
    uid_t uid;
    gid_t gid;
    bool is_folder; /* the destination is one, or is to be */
    uint64_t items, bytes;
    bool lost_owners;
} Placer;

/* The caller has set the first three members. */
int placer_open(Placer *placer, Error *error);
void placer_close(Placer *placer);

/* An ItemSink for a Placer. */
int placer_add(void *placer, const Item *item, Error *error);

/* For contents that are in no file: writes them to `to`. */
typedef int ContentWriter(const void *arg, int to, Error *error);
int placer_add_written(Placer *placer, const Item *item, ContentWriter *writer, const void *arg,
                       Error *error);
