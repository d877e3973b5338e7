/* Who the code is: SANDBOX_UID inside, and somebody without privileges on the host. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "wire/ids.h"

typedef struct Identity {
    uid_t host_uid;
    gid_t host_gid;
    bool by_root; /* the host ids are not the caller's, so its files need id-mapping */
} Identity;

/* An ordinary user has only their own ids to give. Root gives ids that nobody on the host has, new
 * for each sandbox, and drops its own supplementary groups here. */
int identity_choose(Identity *out, Error *error);

/* The same for a writable root, whose ids are settled: it is root of `range`. */
int identity_of_range(const IdRange *range, Identity *out, Error *error);

/* Makes `uid` and `gid` in the user namespace of `pid` stand for the identity's host ids. */
int identity_map(const Identity *identity, pid_t pid, uid_t uid, gid_t gid, Error *error);

/* The same for SANDBOX_UID, but root also maps all its other spare ids, each as itself, so that
 * sandboxes made beneath that namespace can still have ids of their own. */
int identity_map_with_spares(const Identity *identity, pid_t pid, Error *error);
bool identity_is_spare(const Identity *identity);

/* Takes `id` as uid and gid. Capabilities stay, since it is the only id that the namespace has. */
int identity_assume(unsigned id, Error *error);

/* Empties every capability set, forbids new privileges and tracing, then checks that it all held
 * and that no id is root's. */
int identity_drop_privileges(Error *error);
/* Lets that accept uid 0, if we have it and our user namespace maps it to an ordinary user. */
void identity_accept_mapped_root(void);
bool identity_is_mapped_root(void);
/* Only the capabilities that it holds, for hutch's own helpers. */
int identity_drop_capabilities(Error *error);
