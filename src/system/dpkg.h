/* What dpkg's records say that packages put in /etc and /var. A host without dpkg has none. */
#pragma once

#include <md5.h>

#include "base/error.h"
#include "base/strv.h"

/* These change with every package that is installed, upgraded or removed. */
#define DPKG_STATUS "/var/lib/dpkg/status"
#define UCF_DIGESTS "/var/lib/ucf/hashfile"

typedef struct Shipped {
    char *path;
    char md5[MD5_DIGEST_STRING_LENGTH]; /* empty for a folder or a link */
} Shipped;

typedef struct Inventory {
    Shipped *etc; /* sorted, each path once */
    size_t count;
    Strv var; /* paths beneath /var */
} Inventory;

int inventory_read(Inventory *out, Error *error);
const Shipped *inventory_find(const Inventory *inventory, const char *path);
void inventory_clear(Inventory *inventory);
