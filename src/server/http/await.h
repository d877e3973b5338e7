/* Calls that wait for a box. Each attaches itself to the call. */
#pragma once

#include "server/core/box.h"
#include "server/http/call.h"

typedef void BoxReply(Call *call, Box *box);

/* Creates a box for the call's tenant, and has `ready` respond. A failure refuses the call. If the
 * client leaves first the box is ended, since nobody would know its id. */
void await_new_box(Call *call, const BoxSpec *spec, BoxReply *ready);
/* Ends the box, and responds 204 once nothing of it runs any more. */
void await_box_end(Call *call, Box *box);
