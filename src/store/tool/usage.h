/* What the store takes on disk, and for whom. */
#pragma once

#include "store/store.h"

/* Gives the object that `hutch store du --json` prints. */
int usage_measure(const Store *store, json_t **out, Error *error);
void usage_print(const json_t *usage);
