/* When hutch stands in a pipeline, the code's standard input and output skip the channel, which
 * would copy each byte five times. The code gets pipes of ours, never the user's own, and the
 * kernel moves pages between the two. Only uncapped output may go this way, since nothing counts
 * it. */
#pragma once

#include <event2/event.h>

#include "base/error.h"

typedef struct Shortcut Shortcut;

/* NULL if neither descriptor can go this way. `broken` hears that our output's reader has left. */
Shortcut *shortcut_new(struct event_base *base, bool input, bool output,
                       void (*broken)(void *arg, int code), void *arg);
/* The code's ends, for RunRequest; -1 for one that goes through the channel. */
const int *shortcut_pipes(const Shortcut *shortcut);
/* Returns false if the input does not go this way. NULL is accepted, here and below. */
bool shortcut_start_input(Shortcut *shortcut);
/* With `finish`, first passes on the output that is left, however long that takes. */
void shortcut_free(Shortcut *shortcut, bool finish);
