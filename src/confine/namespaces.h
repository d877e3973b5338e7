/* The seven namespaces of a native sandbox. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* getaddrinfo() with AI_ADDRCONFIG finds nothing on a host whose only addresses are in 127/8. This
 * one is reserved by RFC 7600 for hosts that have no other. */
#define DUMMY_ADDRESS "192.0.0.8"

/* Like fork(), into new user, PID, mount, network, IPC and UTS namespaces. The child becomes a
 * child of the caller's parent, so that the caller can exit. `cgroup` is a v2 folder for it to be
 * born in, or -1. */
pid_t namespaces_fork(int cgroup, Error *error);
/* The same, but the child is the caller's own, in the caller's cgroups. */
pid_t namespaces_fork_child(Error *error);

/* In that child, once it is in its cgroups: the cgroup namespace, the host name and loopback. */
int namespaces_set_up(Error *error);

/* In that child, lowers the kernel's per-user quotas. What a user namespace uses is also charged to
 * the uid that made it, so one sandbox could otherwise use up the caller's. Not for a template,
 * whose share would be that of all its forks together. `root` holds the sandbox's own proc: in the
 * host's, each live sandbox slows the lookup. */
int namespaces_set_quotas(int root, Error *error);

/* The part of namespaces_set_up() that a guest with a kernel of its own needs too. */
int namespaces_set_up_network(Error *error);
