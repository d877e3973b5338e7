/* Programs on the host, and how much of the host must be shown for one to work. */
#pragma once

#include "language/needs.h"

/* Whether every sandbox has this path already. */
bool is_system_path(const char *path);

/* As find_program(), but gives what a version manager's shim stands for instead of the shim. */
char *locate_program(const char *name, const char *search);
/* The same for one absolute path. NULL if it is no program, or a shim that stands for nothing. */
char *locate_behind_shim(const char *path);
/* Whether `path` is a version manager or one of its shims. Runs nothing. */
bool locate_is_managers(const char *path);

/* Adds to `runtime` what makes the absolute `program` work inside, under the same path: the
 * installations that it belongs to, or else the one file. `search` finds a script's interpreter. */
void locate_needs(Runtime *runtime, const char *program, const char *search);
/* If `dir` is the folder of an installation's programs, adds that installation and returns true. */
bool locate_installation(Runtime *runtime, const char *dir);
/* Whether a path without links is a program or an installation. Links chose what locate_needs()
 * found, so each is asked about once it has been resolved for mounting. */
bool locate_may_show(const char *resolved);
/* Puts the folder of `program` on the sandbox's PATH. */
void locate_add_to_path(Runtime *runtime, const char *program);

/* Adds the paths in the folder `dir` that match the glob `pattern`, in order. */
void locate_matches(const char *dir, const char *pattern, Strv *out);
/* Opens a regular file for reading, or gives -1. Neither waits for a FIFO nor opens a device. */
int locate_open(const char *path);
