/* The `audit` object of a config file. */
#pragma once

#include "base/json.h"

typedef struct AuditSettings {
    bool keep_code;      /* and not only its hash */
    bool sync;           /* each record reaches the disk before the append returns */
    size_t code_bytes;   /* how much of it */
    size_t output_bytes; /* of each of a run's stdout, stderr, traceback, and values as text */
    size_t plot_bytes;   /* of a run's pictures, in base64 */
    uint64_t rotate_bytes;
    double keep_files, keep_days; /* of rotated files; 0 for no bound */
} AuditSettings;

/* `object` is as for audit_open(). */
int audit_settings_load(const json_t *object, AuditSettings *out, Error *error);
