/* `hutch mcp`. */
#pragma once

#include "base/error.h"

int mcp_main(int argc, char **argv, Error *error);
