/* How E2B's calls name a process of the table in server/core/box_process.h. Its tag is the name. */
#pragma once

#include "server/core/box_process.h"
#include "server/e2b/sandbox.h"

/* The running process that the member `process` of `message` names. -ENOENT if there is none. */
int e2b_select_process(const E2bSandbox *e2b, const json_t *message, BoxProcess **out,
                       Error *error);
/* The same for a unary call; NULL once that has been refused. */
BoxProcess *e2b_process_for(Call *call);
