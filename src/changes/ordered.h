/* hutch-changes' side of run/session/helper_order.h. An order has:
 *
 *   do   "list", "show", "diff", "apply" or "discard"; "read", for a diff without the contents of
 *        binary files; "review", for a summary with its diff; "seal", once its sandbox has gone; or
 *        "sweep"
 *   id   the change set, which must be that of `who`
 *   paths, force, version   for "diff" and "apply", as docs/projects.md has them
 *
 * The answer is a patch for "diff" and "read", and else JSON. */
#pragma once

/* Returns the exit status. */
int changes_for_engine(void);
