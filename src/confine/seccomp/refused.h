/* A refused call, as hutch-init reports it and as the user is told of it. Some calls are refused
 * only for an argument, and then the call itself is not to blame. */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct RefusedCall {
    uint32_t number;
    uint32_t details[2]; /* what the filter objected to, or zeros; never an address */
} RefusedCall;

RefusedCall refused_call_from(const struct seccomp_data *data);
/* A sentence. The number must be a known call's; the details may be anything. `debug` is the
 * policy's. */
char *refused_call_hint(const RefusedCall *call, bool debug);
