/* Runs whose policy has `preload`, which get a sandbox made to order with a saved Python in it. */
#pragma once

#include "run/session/suppliers.h"

/* A SandboxSupplier's `take`, which needs nothing of the supplier. */
bool preload_take(SandboxSupplier *supplier, Run *run);
