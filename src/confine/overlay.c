#include "confine/overlay.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/path.h"

/* The kernel cuts longer options short without a word. */
#define OPTIONS_MAX 4095
#define TRIAL_ATTRIBUTE "user.hutch"

int layers_open(const Strv *paths, Layers *out, Error *error) {
    STRV_FOREACH (path, paths) {
        int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0)
            return fail_errno(error, "cannot open the layer %s", path);
        *APPEND(out->fds, out->count) = fd;
    }
    return 0;
}

void layers_close(Layers *layers) {
    for (size_t i = 0; i < layers->count; i++)
        close(layers->fds[i]);
    free(layers->fds);
    *layers = (Layers){0};
}

/* Without user attributes the mount would succeed, but replacing a folder of the image would not.
 */
int overlay_make_folders(int storage, Error *error) {
    if (mkdirat(storage, OVERLAY_UPPER, 0755) < 0 || mkdirat(storage, OVERLAY_WORK, 0700) < 0)
        return fail_errno(error, "cannot create the overlay's folders");
    cleanup_close int work = open_beneath(storage, OVERLAY_WORK, O_RDONLY | O_DIRECTORY, 0);
    if (work < 0)
        return fail(error, -work, "cannot open the overlay's folder: %s", strerror(-work));
    if (fsetxattr(work, TRIAL_ATTRIBUTE, "", 0, 0) == 0)
        return 0;
    if (errno != EOPNOTSUPP)
        return fail_errno(error, "cannot set an attribute in the overlay's folder");
    return fail(error, EOPNOTSUPP,
                "an overlay needs a filesystem with user attributes, which memory has from "
                "Linux 6.6. Use --storage disk, with hutch's state on ext4, XFS or Btrfs");
}

/* Folders are named by descriptor, so the host's paths neither need escaping nor show inside.
 * `userxattr` keeps the kernel from following redirects or metadata-only copies that a layer might
 * claim. `xino` gives files the device number of their folders, as on any other filesystem.
 * `volatile` skips every sync, one of which would be of the host's whole disk, at the unmount. */
static void put_options(const Overlay *overlay, Buf *out) {
    buf_printf(out, "userxattr,index=off,xino=on,volatile,lowerdir=/proc/self/fd/%d",
               overlay->above);
    for (size_t i = overlay->layers->count; i-- > 0;)
        buf_printf(out, ":/proc/self/fd/%d", overlay->layers->fds[i]);
    buf_printf(out, ":/proc/self/fd/%d", overlay->below);
    buf_printf(out, ",upperdir=/proc/self/fd/%d/" OVERLAY_UPPER, overlay->storage);
    buf_printf(out, ",workdir=/proc/self/fd/%d/" OVERLAY_WORK, overlay->storage);
}

static int mount_with(const Buf *options, const Layers *layers, const char *target,
                      unsigned long flags, Error *error) {
    if (buf_size(options) > OPTIONS_MAX)
        return fail(error, E2BIG, "%zu layers are too many to mount", layers->count);
    if (mount("overlay", target, "overlay", MS_NODEV | flags, buf_data(options)) == 0)
        return 0;
    if (errno == ENODEV)
        return fail(error, EOPNOTSUPP,
                    "a writable root needs overlayfs, which this kernel lacks; try `sudo modprobe "
                    "overlay`");
    return fail_errno(error, "cannot mount the image's layers with overlayfs");
}

int overlay_mount(const Overlay *overlay, const char *target, Error *error) {
    TRY(overlay_make_folders(overlay->storage, error));
    cleanup_buf Buf options = {0};
    put_options(overlay, &options);
    return mount_with(&options, overlay->layers, target, overlay->set_id ? 0 : MS_NOSUID, error);
}

int overlay_mount_read_only(const Layers *layers, const char *target, Error *error) {
    cleanup_buf Buf options = {0};
    buf_add_text(&options, "userxattr,lowerdir=");
    for (size_t i = layers->count; i-- > 0;)
        buf_printf(&options, "/proc/self/fd/%d%s", layers->fds[i], i > 0 ? ":" : "");
    return mount_with(&options, layers, target, MS_RDONLY | MS_NOSUID, error);
}
