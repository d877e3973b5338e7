/* --out: the one place where the host writes what a sandbox names. */
#pragma once

#include "base/error.h"
#include "wire/messages.h"

typedef struct OutDir OutDir;

/* Makes the folder if need be. */
int outdir_open(const char *path, OutDir **out, Error *error);
void outdir_free(OutDir *dir);
DEFINE_CLEANUP(OutDir, outdir_free)

/* As RunHandler's `file`. A file appears, or replaces another, only when it is whole. What is
 * made has the entry's permissions, less the umask. */
int outdir_write(OutDir *dir, const Entry *entry, const void *data, size_t size, Error *error);
