/* Visits the files of layers in the order of their names, following no link. Nothing else may be
 * writing to them. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

#define LAYER_DEPTH_MAX 128

typedef struct Entry {
    int dir; /* the folder that holds it */
    const char *name;
    const char *path; /* from the top of the layer */
    unsigned depth;   /* 0 for what is at the top; less than LAYER_DEPTH_MAX for a folder */
    struct stat status;
    int fd;                 /* open for reading if it is a regular file or a folder, else -1 */
    const char *first_path; /* where this walk has met the same regular file before, or NULL */
} Entry;

typedef int EntryVisitor(void *arg, const Entry *entry, Error *error);

typedef struct Visitor {
    EntryVisitor *enter;
    EntryVisitor *leave; /* a folder, after its contents; may be NULL */
    void *arg;
} Visitor;

/* One layer as it is stored, whiteouts included. */
int walk_layer(int layer, const Visitor *visitor, Error *error);
/* What an overlay of these layers, lowest first, would show. */
int walk_merged(const int *layers, size_t count, const Visitor *visitor, Error *error);
