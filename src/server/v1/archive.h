/* Moves a whole folder as a tar stream. The sandbox's own tar does the work, as a process like any
 * other, so the server never reads an archive. */
#pragma once

#include "server/core/box.h"
#include "server/http/call.h"

/* A PUT unpacks its body in `folder`, and a GET packs that. `policy` names the user. */
void archive_transfer(Call *call, Box *box, const char *folder, Policy *policy);
