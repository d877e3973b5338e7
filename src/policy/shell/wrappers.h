/* Commands whose job is to run another: env, xargs, find -exec, sh -c, eval and their kin. */
#pragma once

#include "policy/shell/shell.h"

typedef struct Wrapped {
    /* A command that is given as words. With `in_shell`, it may be a builtin. */
    int (*command)(void *arg, const ShellWord *words, size_t count, bool in_shell, bool piped);
    /* One that is given as source. */
    int (*script)(void *arg, const ShellWord *source, bool piped);
    void *arg;
} Wrapped;

/* Reports what `command` would run, if the program called `name` is a wrapper. Returns the first
 * failure of a callback. */
int wrapper_unwrap(const char *name, const ShellCommand *command, const Wrapped *found);
