/* Asks hutch-image to work on stored files. They belong to the caller's range of ids
 * (confine/ids/id_range.h), which a process with threads cannot enter, and they are not trusted. */
#pragma once

#include "store/store.h"

/* As hutch-image's first argument: a command of `hutch store` follows, or a step. */
#define STORE_OPTION "--store"
#define STEP_OPTION "--step"

/* Each of these fills the folder of a draft, and waits for it to reach the disk. */
#define STEP_ADOPT "adopt"     /* LAYER_FILES: the upper folder at the one path given, moved */
#define STEP_FLATTEN "flatten" /* LAYER_FILES: the layers with these ids, merged */
#define STEP_CONVERT "convert" /* LAYER_FILES: the files of the format 1 image with this id */
#define STEP_ROOT "root"       /* IMAGE_ROOT: the layers with these ids, merged and readable */
/* Takes no draft and no operands. */
#define STEP_COLLECT "collect"

/* Blocks until the step is done. `bytes`, if not NULL, is the size of the files in the result. */
int step_run(const char *step, const Draft *draft, const Strv *operands, uint64_t *bytes,
             Error *error);
