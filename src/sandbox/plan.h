/* All that is decided about a sandbox before it is made, as data. It holds no id, secret or
 * certificate: those are each sandbox's own, and are added to its copy. */
#pragma once

#include "backend/backend.h"
#include "store/image.h"
#include "system/copy.h"

typedef struct Plan {
    Policy *policy; /* a reference */
    const Backend *backend;
    Layout layout;      /* for the backend */
    Setup setup;        /* for hutch-init */
    Strv env;           /* that every process starts with */
    char *cwd;          /* the image's, for where no policy gives one; or NULL */
    Image *image;       /* held open, so that its files stay; or NULL */
    SystemCopy *system; /* held likewise; or NULL */
    bool lacks_layers;  /* it cannot start until image_load_layers() has made them. Not saved */
    bool long_lived;
    bool pooled; /* one of many that are made alike, ahead of need */
    /* Whatever its rules are now, it trusts the proxy's CA, for sandbox_set_network(). */
    bool network_changes;
} Plan;

void plan_clear(Plan *plan);
/* Where a call under `policy` starts: its cwd if it was given one, else that of a writable root. */
const char *plan_cwd(const Plan *plan, const Policy *policy);
/* Sets SANDBOX_ID, unless the policy has. */
void plan_put_id(Plan *plan, const char *id);

/* A saved plan names host paths that were checked when it was drawn, so it must be kept where no
 * sandbox can write. It is in the channel's encoding, so only the version of hutch that saved it
 * loads it. `out` must be empty, and needs clearing even after a failure. */
void plan_save(const Plan *plan, Buf *out);
int plan_load(const void *data, size_t size, Plan *out, Error *error);
