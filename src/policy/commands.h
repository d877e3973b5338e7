/* The check of `commands` and `deny_patterns` before a run. A guard rail, not a boundary. */
#pragma once

#include "policy/policy.h"

/* False if the policy leaves commands alone. */
bool commands_are_checked(const Policy *policy);

/* As those of policy/shell/check.h, under the lists of `policy`. */
int commands_check_argv(const Policy *policy, const Strv *argv, const char *search, char **target,
                        Error *error);
int commands_check_script(const Policy *policy, const char *script, size_t size, const char *search,
                          char **target, Error *error);
