/* Writes stored layers out as an OCI layout. */
#pragma once

#include "base/json.h"

typedef struct Export {
    const int *layers; /* lowest first */
    size_t count;
    const json_t *config; /* Env, User and the rest */
    const char *created;  /* as RFC 3339 has it */
    const char *tag;
} Export;

/* Fills the empty folder `layout`. The layers' archives are not compressed. */
int export_layout(const Export *export, int layout, Error *error);
