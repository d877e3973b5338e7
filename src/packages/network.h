/* What an installer may reach, and with which credentials. */
#pragma once

#include "policy/policy.h"

/* For the index at the URL `index`, whose files may be on `files_host` (or NULL). `out` must be
 * empty, and needs clearing even after a failure. */
int installer_network(const Policy *policy, const char *index, const char *files_host, Network *out,
                      Error *error);
