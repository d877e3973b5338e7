/* The RAM disk that a guest starts on: hutch-init and the few modules that it loads. */
#pragma once

#include "base/error.h"

/* The path of the cached one for `kernel`, whose name changes with what is in it. With `vsock`, the
 * guest's ports are on that. */
int initrd_prepare(const char *kernel, bool vsock, char **out, Error *error);
