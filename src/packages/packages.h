/* Packages for a sandbox. They are installed by pip or npm in another sandbox, which reaches only
 * the index, and kept in a cache. A new sandbox sees the cache read-only; one that is running
 * already can get no new mount, and is given a copy. */
#pragma once

#include "run/session/suppliers.h"

extern const PackageSupplier PACKAGE_SUPPLIER;
