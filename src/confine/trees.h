/* The host's part of a Layout, as mounts that are made and restricted but attached nowhere yet.
 * From here on nothing of the host is named by path, so nothing can be swapped for a link. */
#pragma once

#include "confine/ids/identity.h"
#include "confine/inspect.h"
#include "confine/overlay.h"
#include "wire/layout.h"

typedef struct Tree {
    int fd;      /* -1 for a system path that this host lacks */
    int changes; /* for MOUNT_OVERLAID, the folder that has its changes; else -1 */
    Protected protected;
} Tree;

/* One for each of the layout's mounts. */
typedef struct Trees {
    Tree *items;
    size_t count;
    int disk;      /* from disk_open(), if the layout has `disk_bytes`; not closed with the rest */
    Layers layers; /* of a writable root, which PID 1 opens itself */
    Layers snapshot; /* the layout's, as mounts */
} Trees;

/* Needs CAP_SYS_ADMIN over the mount namespace: root calls it before the namespaces are made,
 * since only there can it id-map, and an ordinary user after. */
int trees_open(const Layout *layout, const Identity *identity, Trees *out, Error *error);
void trees_close(Trees *trees);

/* A private copy of the mounts at `at`, nosuid, nodev and with the MOUNT_ATTR_ bits in `more`. */
int tree_copy(int at, uint64_t more, Error *error);
