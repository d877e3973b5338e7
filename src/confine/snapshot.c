#include "confine/snapshot.h"

#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "wire/places.h"

/* Older kernels take only attached mounts for layers, and copy only from such. */
#define WHOLE ".snapshot"

static const char *const SCRATCH_DIRS[] = {SANDBOX_SCRATCH_DIRS};

static int attach_layers(const Layers *layers, Buf *names, Error *error) {
    if (mkdir(WHOLE, 0700) < 0)
        return fail_errno(error, "cannot attach the snapshot");
    for (size_t i = layers->count; i-- > 0;) {
        cleanup_free char *name = xasprintf(WHOLE "/%zu", i);
        if (mkdir(name, 0700) < 0 ||
            move_mount(layers->fds[i], "", AT_FDCWD, name, MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return fail_errno(error, "cannot attach the snapshot");
        buf_printf(names, "%s%s", name, i > 0 ? ":" : "");
    }
    return 0;
}

static int detach_layers(size_t count, Error *error) {
    for (size_t i = 0; i < count; i++) {
        cleanup_free char *name = xasprintf(WHOLE "/%zu", i);
        if (umount2(name, MNT_DETACH) < 0 || rmdir(name) < 0)
            return fail_errno(error, "cannot detach the snapshot");
    }
    return 0;
}

/* The options are those of confine/overlay.c, for its reasons. */
int snapshot_overlay(const Layers *layers, const char *storage, Error *error) {
    cleanup_buf Buf lower = {0};
    cleanup_free char *upper = path_join(storage, OVERLAY_UPPER),
                      *work = path_join(storage, OVERLAY_WORK);
    cleanup_close int changes = open_beneath(AT_FDCWD, storage, O_PATH | O_DIRECTORY, 0);
    TRY(overlay_make_folders(changes, error));
    TRY(attach_layers(layers, &lower, error));
    const char *const options[][2] = {{"userxattr"},
                                      {"volatile"},
                                      {"index", "off"},
                                      {"xino", "on"},
                                      {"lowerdir", buf_data(&lower)},
                                      {"upperdir", upper},
                                      {"workdir", work}};
    cleanup_close int overlay = fsopen("overlay", FSOPEN_CLOEXEC), made = -1;
    int result = MIN(overlay, 0);
    for (size_t i = 0; i < COUNT(options) && result == 0; i++)
        result = fsconfig(overlay, options[i][1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG,
                          options[i][0], options[i][1], 0);
    if (result < 0 || fsconfig(overlay, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (made = fsmount(overlay, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)) < 0)
        return fail_errno(error, "cannot mount the snapshot with overlayfs");
    TRY(detach_layers(layers->count, error));
    return take_fd(&made);
}

static int open_folder(int overlay, const char *path, mode_t mode, Error *error) {
    int folder = make_dirs_beneath(overlay, path + 1, mode);
    return folder < 0
               ? fail(error, -folder, "the snapshot's %s is no folder: %s", path, strerror(-folder))
               : folder;
}

static int cover_folder(int overlay, const char *path, const Layout *layout, Error *error) {
    cleanup_close int folder = open_folder(overlay, path, 0755, error);
    TRY(folder);
    cleanup_close int copy = tree_copy(folder, layout->scratch_exec ? 0 : MOUNT_ATTR_NOEXEC, error);
    TRY(copy);
    for (const LayoutFile *file = layout->files; file < layout->files + layout->file_count;
         file++) {
        if (!S_ISDIR(file->mode) || !path_within(file->path, path))
            continue;
        cleanup_close int made = open_folder(overlay, file->path, file->mode & 0777, error);
        TRY(made);
    }
    return move_mount(copy, "", AT_FDCWD, path + 1, MOVE_MOUNT_F_EMPTY_PATH) < 0
               ? fail_errno(error, "cannot mount the snapshot's %s", path)
               : 0;
}

int snapshot_cover_scratch(int overlay, const Layout *layout, Error *error) {
    if (move_mount(overlay, "", AT_FDCWD, WHOLE, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(error, "cannot attach the snapshot");
    for (size_t i = 0; i < COUNT(SCRATCH_DIRS); i++)
        if (!streq(SCRATCH_DIRS[i], SANDBOX_SHM))
            TRY(cover_folder(overlay, SCRATCH_DIRS[i], layout, error));
    return umount2(WHOLE, MNT_DETACH) < 0 || rmdir(WHOLE) < 0
               ? fail_errno(error, "cannot detach the snapshot")
               : 0;
}
