/* Name lookups that do not block the loop. */
#pragma once

#include <event2/event.h>

#include "policy/net/host.h"

#define ADDRESSES_MAX 16
/* The owner of lookups of Vault's name, which sandboxes must not crowd out: one that could would
 * keep its lease from being revoked. */
#define OWNER_PROXY UINT32_MAX

typedef struct Resolver Resolver;
typedef struct Lookup Lookup;

typedef struct Addresses {
    struct in6_addr list[ADDRESSES_MAX];
    size_t count;
} Addresses;

/* `why` is NULL if there is at least one address. The Lookup is gone. */
typedef void Resolved(void *arg, const Addresses *addresses, const Error *why);

int resolver_new(struct event_base *base, Resolver **out, Error *error);
/* For the end of the process: lookups that still run keep what they use. */
void resolver_free(Resolver *resolver);

/* Each `owner` has a bounded share. With `exact`, the host's search domains are not tried. NULL,
 * with `error` set, if it cannot begin. */
Lookup *lookup_start(Resolver *resolver, uint32_t owner, const char *host, bool exact,
                     Resolved *resolved, void *arg, Error *error);
/* NULL is accepted. */
void lookup_cancel(Lookup *lookup);
