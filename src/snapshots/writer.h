/* A TreeSink that fills a snapshot's folder. What it is given is the code's work, or a stranger's:
 * every file is made beneath a descriptor, and no link is followed. */
#pragma once

#include "snapshots/stack.h"
#include "wire/tree.h"

/* The caller fills in the members down to `most_bytes`, and closes the descriptors afterwards. */
typedef struct Writer {
    int dir;
    Layers lower; /* its files are to lie over these, and so leave out what is the same */
    Layers bases; /* with no `lower`: where the files that are TREE_UNCHANGED are */
    int origin;   /* the snapshot that has such interpreters, or -1 */
    int latest; /* one with which to share memory and a project's files that are the same, or -1 */
    bool keeps_owners; /* and set-id bits, in the files of a writable root */
    uint64_t most_bytes;

    /* Each entry counts as 2 KiB. */
    uint64_t size;   /* of all that it shows */
    uint64_t stored; /* of what `lower` does not have */
    uint64_t unseen; /* written since the disk's free space was looked at */
    size_t entries;
    json_t *kept; /* for stack_hide_the_rest() */
    struct Folder *folders;
    size_t folder_count;
    struct OpenFile *file; /* the last entry, if that is one */
} Writer;

int writer_start(Writer *writer, TreeSink *sink, Error *error);
int writer_finish(Writer *writer, Error *error);
void writer_clear(Writer *writer);
