/* The sandbox's name server. It resolves nothing: each name is put to the engine. */
#pragma once

#include "base/error.h"

int dns_start(Error *error);
