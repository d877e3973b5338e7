/* `hutch serve`. */
#pragma once

#include "base/error.h"

/* Returns an exit status, or a failure. */
int serve_main(int argc, char **argv, Error *error);
