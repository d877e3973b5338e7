/* The protocols that `hutch serve` speaks. */
#pragma once

#include "server/http/router.h"

extern const ApiList SERVER_APIS;
