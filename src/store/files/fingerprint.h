/* Hashes of what a layer holds. Times of folders are left out, since an archive need not give
 * them. */
#pragma once

#include "store/checksum.h"
#include "store/files/walk.h"

/* Adds an entry's type, owner, mode, time and extended attributes. */
int fingerprint_attributes(Checksum *checksum, const Entry *entry, Error *error);
/* Adds every name, attribute, link and byte of the layer. */
int fingerprint_layer(Checksum *checksum, int layer, Error *error);
