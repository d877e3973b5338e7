/* `hutch mcp`. */
#pragma once

#include "base/error.h"

/* Returns an exit status, or a failure. */
int mcp_main(int argc, char **argv, Error *error);
