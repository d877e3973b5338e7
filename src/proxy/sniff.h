/* What a client's first bytes are. Pure. */
#pragma once

#include "policy/net/host.h"

/* No more than this is needed to tell. */
#define SNIFF_MAX (64 * KIB)

typedef enum Sniffed {
    SNIFF_INCOMPLETE,
    SNIFF_TLS,     /* a whole, well-formed ClientHello */
    SNIFF_BAD_TLS, /* starts as TLS, and is not that */
    SNIFF_HTTP,
    SNIFF_OTHER,
} Sniffed;

/* For SNIFF_TLS, `server_name` is the canonical SNI, or empty if there is none. */
Sniffed sniff_protocol(const void *data, size_t size, char server_name[static HOST_SIZE]);
bool sniff_may_be_tls(const uint8_t *bytes, size_t size);
