/* Makes an image of layers and a configuration. Both functions block. */
#pragma once

#include "store/checksum.h"
#include "store/stack.h"

typedef struct Commit {
    const char *name;
    const LayerStack *layers;
    const json_t *config; /* OCI's: Env, User, WorkingDir, Cmd, Entrypoint, Labels and the rest */
    const char *source;   /* where it came from, for `hutch image ls --json` */
    /* Where this is empty, it is filled in with a digest of the layers and the configuration. */
    char digest[DIGEST_SIZE];
} Commit;

/* Replaces any image of that name in one step. If the store has the very same image, under any
 * name, this writes no more than a link. */
int image_commit(Commit *commit, Error *error);

/* Frees what nothing refers to or holds, such as a replaced image. */
int store_free_garbage(Error *error);
