/* The toolchains on the PATH that hutch was started with, for a policy whose `toolchains` is
 * `caller`. Under any other, and beside an image, these functions give nothing.
 *
 * The first call searches the PATH and asks version managers, which is slow. What it found is kept
 * for the life of the process, so a server makes that call before it serves. */
#pragma once

#include "language/needs.h"

/* The caller's PATH for the sandbox, with each folder of shims replaced by what it stands for. */
const Strv *toolchains_path(const Policy *policy);
/* Adds that PATH, and the variables that name an installation. */
void toolchains_add_to_runtime(const Policy *policy, Runtime *runtime);
int toolchains_add_to_layout(const Policy *policy, Layout *layout, Error *error);

/* Advice for a run that ended because some command was not found, or NULL. */
const char *toolchains_hint(const Policy *policy);
