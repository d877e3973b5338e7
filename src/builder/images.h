/* The stored images that a Dockerfile names, pulled if they are missing. */
#pragma once

#include "builder/state.h"

/* Fills in a stage from the image of its name, which may be `scratch`. */
int stage_load_image(const Build *build, Stage *stage, Error *error);
