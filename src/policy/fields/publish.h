/* An entry of a policy's `publish`. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

typedef struct Publication {
    char address[INET6_ADDRSTRLEN]; /* on the host */
    uint16_t host_port;             /* 0 for any that is free */
    uint16_t port;                  /* inside */
} Publication;

/* [[ADDRESS:]HOSTPORT:]PORT, where an IPv6 address stands in brackets. */
int publication_parse(const char *text, Publication *out, Error *error);
