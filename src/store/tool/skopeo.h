/* Talks to registries through skopeo, which knows their logins, mirrors and signature policy.
 * `insecure` allows HTTP and any certificate. */
#pragma once

#include "base/error.h"

#define SKOPEO_TAG "image" /* of the one image in a layout */

/* Writes an OCI layout to the new folder `layout`. */
int skopeo_pull(const char *reference, bool insecure, uint64_t bytes_max, const char *layout,
                Error *error);
int skopeo_push(const char *layout, const char *reference, bool insecure, Error *error);
