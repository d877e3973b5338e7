#include "confine/project.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* Older kernels take only attached mounts for layers. These are gone again before any code runs. */
#define LOWER ".project"
#define CHANGES ".changes"
#define UPPER CHANGES "/" OVERLAY_UPPER
#define WORK CHANGES "/" OVERLAY_WORK

/* `userxattr` keeps the kernel from following redirects. Without `xino`, a new folder is not marked
 * as replacing the host's of that name. `volatile` spares a sync for each file that is copied. */
static const char *const COMMON_OPTIONS[][2] = {{"userxattr"}, {"index", "off"}, {"xino", "off"}};
static const char *const WORK_OPTIONS[][2] = {
    {"lowerdir", LOWER}, {"upperdir", UPPER}, {"workdir", WORK}, {"volatile"}};
static const char *const REVIEW_OPTIONS[][2] = {{"lowerdir", UPPER ":" LOWER}};

static int set_options(int overlay, const char *const (*options)[2], size_t count) {
    for (size_t i = 0; i < count; i++)
        if (fsconfig(overlay, options[i][1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG,
                     options[i][0], options[i][1], 0) < 0)
            return -1;
    return 0;
}

static int attach_at(int tree, const char *name) {
    return mkdir(name, 0700) < 0 ? -1
                                 : move_mount(tree, "", AT_FDCWD, name, MOVE_MOUNT_F_EMPTY_PATH);
}

static int detach_from(const char *name) {
    return umount2(name, MNT_DETACH) < 0 ? -1 : rmdir(name);
}

/* The top of an overlay has its upper folder's mode and times. */
static int make_upper(const Tree *tree, Error *error) {
    struct stat top;
    TRY(overlay_make_folders(tree->changes, error));
    if (fstat(tree->fd, &top) < 0 || chmod(UPPER, top.st_mode & 0777) < 0 ||
        utimensat(AT_FDCWD, UPPER, (struct timespec[]){top.st_atim, top.st_mtim}, 0) < 0)
        return fail_errno(error, "cannot prepare the folder for its changes");
    return 0;
}

static int make_overlay(bool reviews, Error *error) {
    cleanup_close int overlay = fsopen("overlay", FSOPEN_CLOEXEC);
    int made = -1;
    if (overlay >= 0 && set_options(overlay, COMMON_OPTIONS, COUNT(COMMON_OPTIONS)) == 0 &&
        (reviews ? set_options(overlay, REVIEW_OPTIONS, COUNT(REVIEW_OPTIONS))
                 : set_options(overlay, WORK_OPTIONS, COUNT(WORK_OPTIONS))) == 0 &&
        fsconfig(overlay, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        made = fsmount(overlay, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
    if (made < 0 && errno == EINVAL)
        return fail(
            error, EINVAL,
            "overlayfs will not take it. A project cannot hold other mounts, nor be on a "
            "filesystem that ignores case, and hutch's state cannot be on an overlay or NFS");
    return made < 0 ? fail_errno(error, "cannot mount it with overlayfs") : made;
}

int project_mount(const Tree *tree, bool reviews, Error *error) {
    if (attach_at(tree->fd, LOWER) < 0 || attach_at(tree->changes, CHANGES) < 0)
        return fail_errno(error, "cannot attach its layers");
    if (!reviews)
        TRY(make_upper(tree, error));
    cleanup_close int overlay = make_overlay(reviews, error);
    TRY(overlay);
    if (detach_from(LOWER) < 0 || detach_from(CHANGES) < 0)
        return fail_errno(error, "cannot detach its layers");
    return take_fd(&overlay);
}
