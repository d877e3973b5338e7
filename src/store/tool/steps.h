/* hutch-image's side of store/step.h. */
#pragma once

#include "store/store.h"

/* `argv` starts with the step's name. */
int steps_main(const Store *store, int argc, char **argv, Error *error);

/* In a worker that is jailed in the store's folder and has not become root: opens the files of each
 * layer. The descriptors last as long as the worker. */
int steps_open_layers(const Strv *ids, int **out, Error *error);
