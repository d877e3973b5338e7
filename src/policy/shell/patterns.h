/* The entries of `deny_patterns`. Each is words between spaces, in one of three forms:
 *   COMMAND WORD...    that command, with every WORD among its arguments in any order
 *   | COMMAND WORD...  the same, where it reads from a pipe; "sh" stands for any shell
 *   > PATH             a redirection of output to that path
 * Words match whole, and may be globs. */
#pragma once

#include "policy/shell/shell.h"

int pattern_check(const char *pattern, Error *error);

/* What is left of the work that one check may do. A unit is about one comparison of two bytes. */
typedef struct CheckBudget {
    uint64_t left;
    bool exceeded;
} CheckBudget;

/* False, from then on, if there was not that much left. */
bool check_budget_spend(CheckBudget *budget, uint64_t cost);

/* The answer of these two means nothing once the budget is exceeded.
 * `name` has no folder. `words` includes the command's own. */
bool pattern_matches_command(const Strv *pattern, const char *name, const ShellWord *words,
                             size_t count, bool piped, CheckBudget *budget);
/* `path` is absolute and normalised. */
bool pattern_matches_write(const Strv *pattern, const char *path, CheckBudget *budget);

bool is_shell_name(const char *name);
