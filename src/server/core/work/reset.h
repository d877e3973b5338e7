/* Replaces a long-lived sandbox with an empty one that has the same policy, packages, TTL and
 * labels. The old one is ended only once the new one is ready, so a reset that fails loses nothing.
 */
#pragma once

#include "server/core/box.h"

typedef struct Reset Reset;

/* Comes once, from the loop, and may free the reset. On success the old sandbox has gone and `why`
 * is NULL; `fresh` is then the caller's to hold. */
typedef void ResetDone(void *arg, Box *fresh, const Error *why);

int reset_start(Box *old, ResetDone *done, void *arg, Reset **out, Error *error);
/* Before `done`, this ends the new sandbox, since nobody would know its id. NULL is accepted. */
void reset_free(Reset *reset);
