/* The entries of `deny_patterns`. Each is words between spaces, in one of three forms:
 *   COMMAND WORD...    that command, with every WORD among its arguments in any order
 *   | COMMAND WORD...  the same, where it reads from a pipe; "sh" stands for any shell
 *   > PATH             a redirection of output to that path
 * Words match whole, and may be globs. */
#pragma once

#include "policy/shell/shell.h"

int pattern_check(const char *pattern, Error *error);

/* What is left of the work that one check may do. A unit is about one comparison of two bytes. */
typedef struct Budget {
    uint64_t left;
    bool exceeded;
} Budget;

/* False, from then on, if there was not that much left. */
bool budget_spend(Budget *budget, uint64_t cost);

/* The answer of these two means nothing once the budget is exceeded.
 * `name` has no folder. `words` includes the command's own. */
bool pattern_matches_command(const Strv *pattern, const char *name, const ShellWord *words,
                             size_t count, bool piped, Budget *budget);
/* `path` is absolute and normalised. */
bool pattern_matches_write(const Strv *pattern, const char *path, Budget *budget);

bool is_shell_name(const char *name);
