/* Carries out a Dockerfile's stages, each when it is first needed. */
#pragma once

#include "builder/state.h"

/* Builds the request's target. A failure's message names the line. */
int stages_build(Build *build, const Stage **out, Error *error);
