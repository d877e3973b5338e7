/* Makes the runtimes in a sandbox trust further CAs. */
#pragma once

#include "wire/layout.h"

/* `pem` holds the certificates to trust beside the host's own. */
void trust_add_to_layout(const char *pem, Layout *layout);
/* Names those files, which need not have been added yet. Variables that are set stay. */
void trust_add_to_env(Strv *env);
