/* The confinement that a process applies to itself once it is inside a sandbox: resource limits,
 * no privileges, Landlock, seccomp. hutch-init and a fork of a template both come through here. */
#pragma once

#include "base/error.h"
#include "wire/messages.h"

/* `signals_out` lets it signal processes that do not descend from it, which hutch-init needs to end
 * a fork; the PID namespace still bounds that. `*listener` is as for syscall_filter_apply(). */
int restrict_self(const Setup *setup, bool signals_out, Confinement *out, int *listener,
                  Error *error);

/* The same for PID 1 of a sandbox with a writable root, which stays root: see root_inside.h. `proc`
 * is Handover.proc. */
int restrict_self_as_root(const Setup *setup, int proc, Confinement *out, int *listener,
                          Error *error);

/* The limit that is for the code alone. Returns -1 and sets errno; safe between fork and exec. */
int restrict_open_files(const Setup *setup);
