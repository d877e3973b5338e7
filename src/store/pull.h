/* Downloads from a registry with skopeo, which knows its logins, mirrors and signature policy. */
#pragma once

#include "base/error.h"

/* Writes an OCI layout to the new folder `layout`. `insecure` allows HTTP and any certificate. */
int pull_image(const char *reference, bool insecure, uint64_t bytes_max, const char *layout,
               Error *error);
