/* The life of PID 1: answer the engine until the channel closes. */
#pragma once

#include "base/error.h"
#include "confine/launch/handover.h"

int serve(const Handover *handover, Error *error);
