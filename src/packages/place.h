/* Where packages appear inside a sandbox. */
#pragma once

#include "packages/requirements.h"

const char *place_of(ManagerKind manager);
/* `files` is a folder of the cache. */
void place_mount(ManagerKind manager, const char *files, Plan *plan);
void place_prepare_for_copies(Plan *plan);

/* The files of an entry, as a run is to upload them. */
typedef struct Copies {
    InputFile *files;
    size_t count;
} Copies;

/* Slow: for a task. `out` needs clearing even after a failure. */
int copies_list(ManagerKind manager, const char *files, Copies *out, Error *error);
/* Appends them to `files`. */
int copies_move(Copies *copies, InputFile **files, size_t *count, Error *error);
void copies_clear(Copies *copies);
