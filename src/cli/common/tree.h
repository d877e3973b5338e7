/* Walks a file or folder of the host's that is to be copied into a sandbox. */
#pragma once

#include "base/error.h"

typedef struct TreeEntry {
    const char *source; /* its path on the host */
    const char *path;   /* relative to the top, which is "" */
    uint32_t mode;      /* its type, and the permissions that its copy gets */
    const char *link;   /* a link's target, or NULL */
} TreeEntry;

typedef int TreeVisit(void *arg, const TreeEntry *entry, Error *error);

/* Visits a folder before what is in it. `top` may be of any type, and is followed if it is a link.
 * Beneath it, special files and links that lead out of the tree are left out with a warning. */
int tree_walk(const char *top, TreeVisit *visit, void *arg, Error *error);

/* The type and permissions of a copy, in either direction. Set-id bits are never copied, and the
 * new owner can always read a file and fill a folder. */
uint32_t tree_copy_mode(uint32_t mode);

/* Tells the user that `path`, which need not be safe to print, was not copied. */
void tree_warn(const char *path, const char *why);
