/* Has hutch-changes work on a change set, off the loop. An order is a JSON object:
 *
 *   do        "list", "show", "diff", "apply" or "discard"; "read", for a diff without the contents
 *             of binary files; or "seal", once its sandbox has gone
 *   id, who   the change set, which must be that caller's
 *   paths, force, version   for "diff" and "apply", as docs/projects.md has them
 *
 * The answer is on the program's standard output: a patch for "diff", and else JSON. A failure is
 * its exit status, which is an errno, and a sentence on standard error. */
#pragma once

#include "run/session/engine.h"

#define CHANGE_ORDER_OPTION "--order"

typedef struct ChangeOrder ChangeOrder;

/* Exactly one of the two is NULL. The ChangeOrder is gone. */
typedef void ChangeAnswer(void *arg, const Buf *answer, const Error *why);

/* Takes `wanted`. The orders of one `who` are carried out in turn. */
ChangeOrder *change_order_start(Engine *engine, const char *who, json_t *wanted, ChangeAnswer *done,
                                void *arg);
/* `done` does not follow, though an order that has begun is finished. NULL is accepted. */
void change_order_abandon(ChangeOrder *order);
