/* The Container Device Interface: files in which a vendor's tool says what a device consists of. */
#pragma once

#include "base/json.h"

/* The `containerEdits` objects that apply to the devices in `names`, as a list. A name without its
 * vendor stands for the one vendor's that has the class. */
int cdi_find_edits(const Strv *names, json_t **out, Error *error);
