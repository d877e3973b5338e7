/* A private, writable view of an image's layers, made with overlayfs in a user namespace. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* Folders of the store, lowest first. */
typedef struct Layers {
    int *fds;
    size_t count;
} Layers;

/* In the mount namespace that is to hold the overlay, since the kernel takes no layer from another;
 * and before any change of uid, since only the caller may enter the store. */
int layers_open(const Strv *paths, Layers *out, Error *error);
void layers_close(Layers *layers);

/* Each descriptor is a folder, and none lies within another. */
typedef struct Overlay {
    const Layers *layers;
    int above,
        below;   /* further read-only layers: one that hides the image's files, one they hide */
    int storage; /* gets the folders OVERLAY_UPPER, for all changes, and OVERLAY_WORK */
    bool set_id; /* whether set-id bits take effect */
} Overlay;

#define OVERLAY_UPPER "upper"
#define OVERLAY_WORK "work"

/* Makes those two, and checks that their filesystem can hold an overlay's changes. */
int overlay_make_folders(int storage, Error *error);

/* As root of the user namespace, while /proc is still the host's. The kernel reads and copies files
 * for the overlay with the rights that the caller has now. */
int overlay_mount(const Overlay *overlay, const char *target, Error *error);
/* Two or more layers, with nothing above them. */
int overlay_mount_read_only(const Layers *layers, const char *target, Error *error);
