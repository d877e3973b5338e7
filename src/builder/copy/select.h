/* Finds the sources of a COPY or ADD in the context or in a stage. No link or ".." leads out of
 * that root, and what .dockerignore excludes is not there. */
#pragma once

#include "base/strv.h"
#include "builder/copy/item.h"

typedef struct Selection {
    Strv sources;
    Strv exclude; /* patterns, relative to each source */
    bool parents; /* items keep the folders above them, from any "/./" on */
} Selection;

void selection_clear(Selection *selection);

/* Gives `sink` each item, in the order of their names, and a folder before what is in it. `ignore`
 * is the patterns of .dockerignore for the context, and NULL for a stage. */
int select_items(int root, const Strv *ignore, const Selection *selection, ItemSink *sink,
                 void *arg, Error *error);
