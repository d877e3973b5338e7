/* The files of /proc that hutch replaces, so that they describe the sandbox and not the host. */
#pragma once

#include "base/error.h"
#include "wire/layout.h"

/* Where in /proc a file of the layout is to be seen, as "/proc/meminfo"; NULL for most files. */
const char *proc_view_target(const LayoutFile *file);
/* In the new root, which is the current folder, once it has the layout's files and a /proc. The
 * mounts are writable until the caller restricts all beneath /proc. */
int proc_view_mount(const Layout *layout, Error *error);
