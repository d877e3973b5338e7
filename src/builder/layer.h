/* Turning a step into a layer: its key in the build cache, and the folder in which it works. */
#pragma once

#include "base/digest.h"
#include "builder/copy/job.h"
#include "builder/state.h"

/* `facts` is all but the layers beneath it on which the step's result depends. */
void layer_key(const Build *build, const LayerStack *beneath, const Buf *facts,
               char key[static SHA256_HEX_SIZE]);
/* Returns 1 if the cache has the key, and `layers` are then its. `value` may be NULL. */
int layer_reuse(const Build *build, const char *key, LayerStack *layers, json_t **value,
                Error *error);

/* A draft with an empty JOB_STORAGE. */
int layer_open_draft(Build *build, Draft *draft, Error *error);
/* Has hutch-copy do a job in the draft. */
int layer_run_copier(const Draft *draft, CopyJob *job, json_t **answer, Error *error);
/* Puts the draft's upper folder on `layers`, unless it is empty, and caches them. */
int layer_keep(const Draft *draft, const char *key, LayerStack *layers, const json_t *value,
               Error *error);
