/* A tree of files as a stream of records: how a snapshot leaves a sandbox, enters one, and is
 * exported. Exports are kept, so the encoding and these numbers are part of the snapshot format.
 *
 * A record is a u8 of its type and its payload with a u32 length. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define TREE_DATA_MAX (64 * KIB)
#define TREE_XATTRS_MAX (64 * KIB)
#define TREE_RECORD_MAX (2 * MIB)
#define TREE_DEPTH_MAX 120

typedef enum TreeRecord {
    TREE_ENTRY = 'E',
    TREE_DATA = 'D', /* a u64 offset in the last entry's file, which never goes back; then bytes */
    TREE_HEAD = 'H', /* first in an export: the snapshot's record */
    TREE_END = 'Z',  /* last in an export: the SHA-256 of the records before it */
} TreeRecord;

typedef enum TreeKind {
    TREE_FOLDER,
    TREE_FILE, /* what its data leaves out is a hole */
    TREE_SYMLINK,
    TREE_FIFO,
    TREE_HARD_LINK, /* to the earlier entry whose path is `link` */
    /* These two change a project. */
    TREE_REMOVED,
    TREE_NEW_FOLDER, /* in place of one that is there */
    /* These two stand for the file at that path in what the sandbox was started from. */
    TREE_UNCHANGED,
    TREE_COVERED, /* a file of hutch's hides it, and there may be none */
    TREE_KINDS,
} TreeKind;

typedef struct TreeEntry {
    TreeKind kind;
    const char *path; /* relative and normalised */
    const char *link;
    uint32_t mode, uid, gid;
    uint64_t size;
    struct timespec modified;
    Reader xattrs; /* for each a string, and bytes with their length */
} TreeEntry;

typedef struct TreeSink {
    int (*entry)(void *arg, const TreeEntry *entry, Error *error);
    int (*data)(void *arg, uint64_t offset, const void *data, size_t size, Error *error);
    void *arg;
} TreeSink;

void tree_put_record(Buf *out, TreeRecord type, const void *payload, size_t size);
void tree_put_entry(Buf *out, const TreeEntry *entry);
void tree_put_data(Buf *out, uint64_t offset, const void *data, size_t size);

/* The size of the record that `input` begins with, or 0 until all of it is there. */
int tree_peek(const Buf *input, TreeRecord *type, Reader *payload, Error *error);
/* Checks an entry or its data, and passes it on. */
int tree_deliver(TreeRecord type, Reader payload, const TreeSink *sink, Error *error);

/* Appends the user's own extended attributes of an open file. Others are never carried. */
int tree_get_xattrs(int fd, Buf *out, Error *error);
int tree_set_xattrs(int fd, Reader xattrs, Error *error);

/* Reads the next piece of a file before `end` that is no hole, from `*offset` on, and moves that to
 * where it begins. Returns its size, which is 0 at the end, or a negative errno. */
int tree_read_data(int fd, uint64_t *offset, uint64_t end, char out[static TREE_DATA_MAX]);
