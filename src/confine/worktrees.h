/* Git's linked worktrees. Each has a record in its repository, the folder worktrees/NAME, whose
 * file `gitdir` names the worktree's `.git` file. Git deletes a record if it cannot find that file,
 * and then the objects that only the worktree refers to. */
#pragma once

#include "wire/layout.h"

/* The text of one of git's small files in the folder `dir`, less its last line end. NULL if it is
 * not a regular file of that size. Code may have written it. */
char *git_read_file(int dir, const char *name);

/* `path` as git means it in a file within `dir`: absolute and normalised, with no link resolved. */
char *git_resolve(const char *dir, const char *path);

/* Whether git in the sandbox will find the worktree whose record is open as `record`, and lies at
 * `path` beneath `mount`. False if that cannot be told. */
bool worktree_is_shown(const Layout *layout, const LayoutMount *mount, int record,
                       const char *path);
