/* A disk that is a plain folder, and the process that walks it. The code can make files that the
 * caller may not read or remove, so the walker has every right over the caller's range of ids. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* What folder_measure() gives for a tree that it cannot follow to its end. */
#define FOLDER_UNMEASURABLE UINT64_MAX

typedef struct Folder {
    char *path;
    int lock; /* on a folder of ours, which says that it is in use; -1 for a borrowed one */
    pid_t walker;
    int socket; /* to the walker */
} Folder;

/* Makes `path` if need be, and sees to it that only the caller can enter it. */
int folder_prepare_parent(const char *path, Error *error);
int folder_make(const char *parent, Folder *out, Error *error);
int folder_borrow(const char *path, Folder *out, Error *error);
/* The space that all with a name in it takes. */
int folder_measure(const Folder *folder, uint64_t *bytes, Error *error);
/* Removes it, unless it was borrowed. */
void folder_close(Folder *folder);
/* Removes each folder in `parent` that is not in use. Changes this process's namespaces. */
int folder_sweep(const char *parent, Error *error);
