/* Checks the commands of a script or an argument list against lists of those allowed and denied. A
 * guard rail, not a boundary. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct CommandRules {
    bool restricted; /* to those `allowed` */
    const Strv *allowed;
    const Strv *deny_patterns; /* see patterns.h */
    const char *cwd;           /* inside the sandbox */
} CommandRules;

/* On refusal these return ERROR_DENIED, put the sentence for the hint in `error` and the refused
 * command or pattern in `*target`. `search` is the sandbox's PATH. */
int shell_check_argv(const CommandRules *rules, const Strv *argv, const char *search, char **target,
                     Error *error);
int shell_check_script(const CommandRules *rules, const char *script, size_t size,
                       const char *search, char **target, Error *error);

/* Adds the programs that the entries of `allowed` name on this host, without links. */
void shell_check_resolve(const Strv *allowed, const char *search, Strv *programs);
