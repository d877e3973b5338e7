/* What a client's first bytes are. Pure. */
#pragma once

#include "policy/net/host.h"

/* No more than this is needed to tell. */
#define OPENING_MAX (64 * KIB)

typedef enum Opening {
    OPENING_INCOMPLETE,
    OPENING_TLS,     /* a whole, well-formed ClientHello */
    OPENING_BAD_TLS, /* starts as TLS, and is not that */
    OPENING_HTTP,
    OPENING_OTHER,
} Opening;

/* For OPENING_TLS, `server_name` is the canonical SNI, or empty if there is none. */
Opening opening_classify(const void *data, size_t size, char server_name[static HOST_SIZE]);
bool opening_may_be_tls(const uint8_t *bytes, size_t size);
