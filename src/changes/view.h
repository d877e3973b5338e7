/* Runs a command in a sandbox that shows the project as the code left it, read-only. The code may
 * have set git up to run anything, so this has the same wall as the code had, and no network. */
#pragma once

#include "changes/review.h"

/* `fds` are files for its input, output and errors. Returns whether the command itself failed. One
 * that reaches a limit, as the code can make it do, is -ECHILD. */
int view_run(Review *review, const Strv *argv, const int fds[static 3], int timeout_s,
             Error *error);
