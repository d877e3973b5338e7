/* Has a program of ours work on stored files, off the loop. An order is a JSON object, which gets
 * `who` and `audit` here; changes/ordered.h and snapshots/ordered.h have the other members.
 *
 * The answer is on the program's standard output. A failure is its exit status, which is an errno,
 * and a sentence on standard error. */
#pragma once

#include "run/session/engine.h"

#define CHANGES_HELPER "hutch-changes"
#define SNAPSHOT_HELPER "hutch-snapshot"
#define ORDER_OPTION "--order"

typedef struct HelperOrder HelperOrder;

/* Exactly one of the two is NULL. The HelperOrder is gone. */
typedef void HelperAnswer(void *arg, const Buf *answer, const Error *why);

/* Takes `wanted`. The orders of one `who` to one helper are carried out in turn. `done` may be
 * NULL.
 */
HelperOrder *helper_order_start(const char *helper, Engine *engine, const char *who, json_t *wanted,
                                HelperAnswer *done, void *arg);
/* `done` does not follow, though an order that has begun is finished. NULL is accepted. */
void helper_order_abandon(HelperOrder *order);
