/* Turns stored folders, and streams of records, into calls of a TreeSink. */
#pragma once

#include <sha2.h>

#include "wire/tree.h"

typedef struct TreeSource {
    const int *layers; /* lowest first */
    size_t count;
    bool is_changes;     /* it is one upper folder, whose deletions count */
    const char *to;      /* goes before each path */
    const Strv *skipped; /* absolute, with `to`; or NULL */
} TreeSource;

/* What lies beneath the top, but not the top itself. */
int read_folders(const TreeSource *source, const TreeSink *sink, Error *error);
/* The data of an open file, up to `end`. */
int read_contents(int fd, uint64_t end, const TreeSink *sink, Error *error);

/* Ready when zeroed but for `fd`. */
typedef struct RecordReader {
    int fd;
    SHA2_CTX *hash; /* gets the records before the last one returned; or NULL */
    Buf input;
    size_t used;
} RecordReader;

/* Returns 0 at the end of the stream, else 1. `payload` lasts until the next call. */
int read_record(RecordReader *reader, TreeRecord *type, Reader *payload, Error *error);
