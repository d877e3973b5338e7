/* Installs a small Debian or Ubuntu system with mmdebstrap, for an image that needs no registry. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

typedef struct Bootstrap {
    const char *suite;    /* NULL for the host's release */
    const Strv *mirrors;  /* addresses, or lines of a sources.list; if empty, the host's own */
    const Strv *packages; /* beyond the usual ones */
} Bootstrap;

/* Writes the system to `archive` as a tar. mmdebstrap's progress goes to standard error. */
int bootstrap_system(const Bootstrap *request, int archive, Error *error);
