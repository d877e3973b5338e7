/* What root is, in a sandbox with a writable root: the owner of that root's files and of the code's
 * processes, and nothing more. hutch-init takes these steps in this order. */
#pragma once

#include "base/error.h"
#include "wire/messages.h"

/* Before the pivot: a /proc that is attached nowhere, for root_inside_nest(). */
int root_inside_open_proc(Error *error);

/* Moves PID 1 into a user namespace beneath its own, with the same ids. The sandbox's mounts,
 * network and other namespaces belong to the outer one, where nobody is left. So no capability that
 * the code holds, or might come by, applies to them.
 *
 * It also makes quotas hold for the sandbox as a whole. The kernel counts processes, signals and
 * inotify instances by uid, and root can take any; but it charges them all to the maker of their
 * namespace too, up to the resource limits that the maker had then. So set those first. */
int root_inside_nest(int proc, RootIds ids, Error *error);

/* Leaves only the capabilities that installing and running software takes, for this process and all
 * that it starts, set-uid or not. Forbids tracing of this process, then checks that it all held. */
int root_inside_drop(RootIds ids, bool allows_set_id, Error *error);
