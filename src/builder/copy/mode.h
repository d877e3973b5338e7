/* The modes of --chmod: octal, or symbolic as chmod(1) reads them with no umask. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Changes the permissions in `mode`, which has the file's type too. */
int mode_apply(const char *text, mode_t *mode, Error *error);
