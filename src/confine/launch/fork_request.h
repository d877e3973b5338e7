/* Asks a template interpreter to fork into the sandbox being built: step 1 of wire/fork.h. */
#pragma once

#include "base/io.h"
#include "confine/ids/identity.h"

typedef struct ForkRequest {
    int template;              /* its socket */
    int slots[PASSED_FDS_MAX]; /* what it is sent, by ForkSlot */
    size_t slot_count;
} ForkRequest;

/* In the launcher, before it makes the namespaces: takes the engine's second packet and moves into
 * the template's user namespace. `identity` is changed to the ids as they are named there.
 * `*cgroup2` is closed if the launcher has had to enter that cgroup itself. */
int fork_request_prepare(ForkRequest *request, Identity *identity, int *cgroup2, Error *error);
/* In PID 1, once the root is built. The fork will answer on `*socket`. */
int fork_request_send(ForkRequest *request, int *socket, Error *error);
