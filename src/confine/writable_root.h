/* The steps that turn the root which rootfs.c builds into a writable copy of an image. They work in
 * the sandbox's tmpfs, which is the current folder, and which the code never sees as a whole:
 *
 *   own/    what rootfs.c builds, and every mount point. The lowest layer, so that the image's own
 *           folders keep their owners and modes, and the upper one holds only the code's changes
 *   above/  own/etc, moved: the highest layer, for the few files in /etc that must be ours
 *   upper/, work/   the overlay's; with disk storage they are on the disk, beside scratch/
 *   root/   where the overlay is mounted
 */
#pragma once

#include "confine/overlay.h"
#include "wire/layout.h"

#define WRITABLE_ROOT_OWN "own"
#define WRITABLE_ROOT_RUN "scratch" /* in its storage: SANDBOX_RUN */
#define WRITABLE_ROOT_MOUNT (&NESTED_ROOT[1])

/* Folders of `own` that are mounted over the overlay, so that nothing inside can replace them. */
typedef struct OwnFolder {
    const char *path;
    bool writable;
} OwnFolder;
/* Ends with a zeroed entry. A layout may lack some of them. */
extern const OwnFolder OWN_FOLDERS[];

/* In `own`: the folders that every account may write to. `storage` is the top of the disk if there
 * is one, else of the tmpfs. */
int writable_root_add_scratch(int storage, Error *error);
/* In `own`, once it has the layout's files and links. */
int writable_root_raise_etc(Error *error);
/* In the top of the tmpfs, once `own` is complete. */
int writable_root_mount(const Layout *layout, const Layers *layers, int storage, Error *error);
