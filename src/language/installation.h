/* Mounts a program or an installation that language/locate.h has found on the host. */
#pragma once

#include "policy/policy.h"
#include "wire/layout.h"

/* Fails unless `path` passes the checks of any mount, and leads to a program or an installation.
 * Gives it without links. */
int installation_check(const char *path, char **resolved, Error *error);

/* Whether a mount of the policy's, or an earlier one of `layout`, shows `path` already. */
bool installation_is_shown(const char *path, const Policy *policy, const Layout *layout);

typedef enum Activation {
    ACTIVATION_OWN,   /* its activation scripts are shown, with whatever was added to them */
    ACTIVATION_PLAIN, /* they are covered too; see language/activate.h */
} Activation;

/* Shows `resolved` read-only at `path`, with the settings kept in it covered by empty files. */
int installation_add_to_layout(const char *resolved, const char *path, Activation activation,
                               Layout *layout, Error *error);
