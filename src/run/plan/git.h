/* What git needs to be told in a sandbox with a writable mount, and what its user does. */
#pragma once

#include "policy/policy.h"
#include "wire/layout.h"

/* Gives git the caller's name and address, and keeps `git gc` from other worktrees' records. */
void git_add_to_layout(const Policy *policy, Layout *layout);
void git_add_to_env(const Policy *policy, Strv *env);

/* Names the protection that the code's last words show it to have met; or NULL. */
const char *git_hint(const Policy *policy, const char *stderr_tail);
