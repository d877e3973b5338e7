/* hutch-init as the first process on gVisor's kernel. */
#pragma once

#include "base/error.h"
#include "confine/launch/handover.h"

int gvisor_enter(Handover *unused, Error *error);
/* For a writable root, whose ids the setup maps. */
int gvisor_enter_as_root(Handover *out, Error *error);
