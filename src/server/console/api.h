/* The console's page, whose files are in the program. All that it shows comes from /v1. */
#pragma once

#include "server/http/call.h"

#define CONSOLE_PATH "/console"

extern const Api CONSOLE_API;
