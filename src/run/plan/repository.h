/* Finds the repository of a mounted linked worktree or submodule, which lies outside the folder. */
#pragma once

#include "base/macro.h"

typedef struct Repository {
    char *source;   /* git's folder on the host, with no link in the path */
    char *target;   /* where git in the sandbox will look for it */
    char *git_file; /* where a worktree's record will look for its `.git` file; NULL for a submodule
                     */
} Repository;

/* For the folder `source`, mounted at `target`. Code may have written its `.git` file, so this is
 * false unless the repository that it names points back to the folder. */
bool repository_find(const char *source, const char *target, Repository *out);
void repository_clear(Repository *repository);
