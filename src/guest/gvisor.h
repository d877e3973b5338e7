/* hutch-init as the first process on gVisor's kernel. */
#pragma once

#include "base/error.h"
#include "confine/launch/handover.h"

int gvisor_enter(Handover *unused, Error *error);
