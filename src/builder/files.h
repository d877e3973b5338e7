/* The steps that put files in an image without running anything of it. */
#pragma once

#include "builder/dockerfile/mount.h"
#include "builder/state.h"

/* COPY and ADD. */
int step_copy(Step *step, Error *error);
int step_workdir(Step *step, Error *error);

/* Puts on `layers` what a RUN is to find at a mount's target. Adds that path to `targets`, free of
 * links and relative to the root. */
int step_fill_mount(Step *step, const RunMount *mount, LayerStack *layers, Strv *targets,
                    Error *error);
