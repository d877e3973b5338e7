/* --file: files and folders of the host's, to be copied into the workspace. */
#pragma once

#include "run/run.h"

/* `argument` is PATH[:DEST]. What travels is as tree_walk() says. */
int inputs_add(RunRequest *request, const char *argument, Error *error);
