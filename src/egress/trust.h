/* Makes the runtimes in a sandbox trust further CAs. */
#pragma once

#include "base/error.h"
#include "wire/layout.h"

/* `pem` holds the certificates to trust beside the host's own. */
int trust_add_to_layout(const char *pem, Layout *layout, Error *error);
/* Names those files, which need not have been added yet. Variables that are set stay. */
void trust_add_to_env(Strv *env);
