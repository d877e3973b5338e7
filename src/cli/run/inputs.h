/* --file: files and folders of the host's, to be copied into the workspace. */
#pragma once

#include "run/run.h"

/* `argument` is PATH[:DEST]. tree_walk() decides what is copied. */
int inputs_add(RunRequest *request, const char *argument, Error *error);
