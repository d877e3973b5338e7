#include "run/plan/root.h"

#include <sys/stat.h>

#include "base/path.h"
#include "store/merge.h"
#include "system/etc.h"
#include "system/folders.h"

/* Links into /usr on most systems, folders on a few. */
static const char *const TOP_LEVEL[] = {"/bin", "/sbin", "/lib", "/lib64"};

static int add_programs(Layout *layout, Error *error) {
    layout_add_mount(layout, "/usr", "/usr", MOUNT_SYSTEM);
    for (size_t i = 0; i < COUNT(TOP_LEVEL); i++) {
        char target[PATH_MAX] = {0};
        if (readlink(TOP_LEVEL[i], target, sizeof target - 1) > 0)
            layout_add_link(layout, TOP_LEVEL[i], target);
        else if (errno == EINVAL)
            layout_add_mount(layout, TOP_LEVEL[i], TOP_LEVEL[i], MOUNT_SYSTEM);
        else if (errno != ENOENT)
            return fail_errno(error, "cannot look at %s", TOP_LEVEL[i]);
    }
    return 0;
}

/* An image is laid under the finished layout, by image_add_to_layout(). */
int root_add_to_layout(const Policy *policy, const SystemCopy *copy, Layout *layout, Error *error) {
    if (copy)
        layout_add_mount(layout, copy->etc, "/etc", MOUNT_SYSTEM | MOUNT_DIVISIBLE);
    else if (policy->writable_root)
        etc_add_host_names(layout);
    else
        etc_add_own_files(layout);
    if (policy->image)
        return 0;
    if (!copy)
        etc_add_public_mounts(layout);
    return add_programs(layout, error);
}

static bool has_mount_point(const SystemCopy *copy, const LayoutMount *mount) {
    struct stat source, point;
    cleanup_close int etc = open(copy->etc, O_PATH | O_CLOEXEC);
    cleanup_close int fd = open_beneath(etc, path_within(mount->target, "/etc"), O_PATH, 0);
    return fd >= 0 && fstat(fd, &point) == 0 && stat(mount->source, &source) == 0 &&
           S_ISDIR(point.st_mode) == S_ISDIR(source.st_mode);
}

int root_finish_layout(const SystemCopy *copy, Layout *layout, Error *error) {
    if (!copy)
        return 0;
    cleanup_strv Strv missing = {0};
    for (const LayoutMount *at = layout->mounts; at < layout->mounts + layout->mount_count; at++)
        if (!(at->flags & MOUNT_SYSTEM) && path_within(at->target, "/etc") &&
            !has_mount_point(copy, at))
            strv_add(&missing, at->target);
    STRV_FOREACH (target, &missing)
        TRY(layout_make_room(layout, target, error));
    folders_add_to_layout(&copy->survey.folders, layout);
    return 0;
}
