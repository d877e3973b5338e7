/* Joins this process's input, output and terminal to a background process. Both return its exit
 * code. */
#pragma once

#include "base/json.h"

/* `body` is that of POST /processes. The process is killed if we end first. */
int attach_to_new(const char *id, const json_t *body, Error *error);
/* The process goes on if we end first. On a terminal, Ctrl-] does that. */
int attach_to_running(const char *id, const char *process, Error *error);
/* {rows, columns} of our own terminal, or the usual ones. */
json_t *terminal_size(void);
