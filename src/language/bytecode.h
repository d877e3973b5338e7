/* uv installs packages without .pyc files, and Python cannot add them to a read-only environment,
 * so every run would compile what it imports. A cache (language/caches.h) holds them instead. It
 * is the environment's own code, so only sandboxes that have that environment see it. */
#pragma once

#include "language/needs.h"

/* The folder of packages of the first virtual environment on the runtime's PATH, or NULL. */
char *bytecode_site(const Runtime *runtime);
/* Whether `code` imports a package of `site` that has no .pyc files. */
bool bytecode_is_lacking(const char *site, const Buf *code);
/* Where the caches for `site` are kept, in hutch's state. It is made if need be. */
int bytecode_dir(const char *site, char **out, Error *error);
void bytecode_add_to_layout(const Runtime *runtime, Layout *layout);
