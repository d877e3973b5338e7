/* The native sandbox as a part of another backend. */
#pragma once

#include "backend/backend.h"

typedef struct NativeVariant {
    const Backend *backend;
    const char *mode; /* of hutch-init */
    Limits allowance; /* on top of the policy's limits, for a runtime's own use */
    bool explains;    /* what it writes to standard error says why it failed */
} NativeVariant;

int native_start_variant(const GuestSpec *spec, const NativeVariant *variant, Guest **out,
                         Error *error);
void native_kill(Guest *guest);
void native_usage(Guest *guest, Usage *out);
void native_free(Guest *guest);
