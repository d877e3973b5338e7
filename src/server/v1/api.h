/* hutch's own HTTP API. */
#pragma once

#include "server/http/call.h"

extern const Api V1_API;
