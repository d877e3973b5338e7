/* ADD's unpacking of tar archives, plain or compressed. */
#pragma once

#include "builder/copy/place.h"

/* Returns 1 once the archive's contents are in the destination, or 0 if the item is no archive. */
int unpack_item(Placer *placer, const Item *item, Error *error);
