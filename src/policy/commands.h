/* The check of `commands` and `deny_patterns` before a run. A guard rail, not a boundary. */
#pragma once

#include "policy/policy.h"

/* False if the policy leaves commands alone. */
bool commands_are_checked(const Policy *policy);

/* On refusal these return -EPERM, put the sentence for the hint in `error` and the refused command
 * or pattern in `*target`. `search` is the sandbox's PATH. */
int commands_check_argv(const Policy *policy, const Strv *argv, const char *search, char **target,
                        Error *error);
int commands_check_script(const Policy *policy, const char *script, size_t size, const char *search,
                          char **target, Error *error);

/* Adds the programs that the entries of `commands` name on this host, without links. */
void commands_resolve(const Policy *policy, const char *search, Strv *programs);
