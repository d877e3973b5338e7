#include "run/plan/hide.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "base/path.h"
#include "confine/hide.h"

/* `dir` is a path, and is matched letter for letter. */
static void add_pattern(Layout *layout, const char *dir, const char *between, const char *glob) {
    Buf pattern = {0};
    for (; *dir; dir++)
        buf_printf(&pattern, "%s%c", strchr("*?[\\", *dir) ? "\\" : "", *dir);
    buf_printf(&pattern, "%s%s", between, glob);
    strv_take(&layout->hide, buf_take(&pattern));
}

static void add_name(Layout *layout, const LayoutMount *mount, const char *glob) {
    struct stat status;
    if (stat(mount->source, &status) < 0 || S_ISDIR(status.st_mode))
        add_pattern(layout, mount->source, "/**/", glob);
    else if (fnmatch(glob, path_basename(mount->source), 0) == 0 ||
             fnmatch(glob, path_basename(mount->target), 0) == 0)
        add_pattern(layout, mount->source, "", "");
}

/* An absolute glob may spell a mount as the code sees it, or as the caller did, with links. */
static void add_beneath(Layout *layout, const char *spelled, const char *source, const char *glob) {
    const char *rest = glob[0] == '/' ? path_within(glob, spelled) : NULL;
    if (rest)
        add_pattern(layout, source, "/", rest);
}

static void add_glob(const Policy *policy, Layout *layout, const char *text) {
    cleanup_free char *glob = path_normalize(text);
    if (glob[0] == '/')
        add_pattern(layout, "", "", glob);
    for (const LayoutMount *at = layout->mounts; at < layout->mounts + layout->mount_count; at++) {
        if (!(at->flags & MOUNT_CAN_HIDE))
            continue;
        if (strchr(glob, '/'))
            add_pattern(layout, at->source, "/", glob);
        else
            add_name(layout, at, glob);
        add_beneath(layout, at->target, at->source, glob);
        for (size_t i = 0; i < policy->mount_count; i++)
            if (streq(policy->mounts[i].target, at->target))
                add_beneath(layout, policy->mounts[i].source, at->source, glob);
    }
}

/* Code can make any folder of a writable mount pass for an installation, which a later run would
 * show a second time. */
static void include_second_views(Layout *layout) {
    LayoutMount *end = layout->mounts + layout->mount_count;
    for (LayoutMount *at = layout->mounts; at < end; at++)
        for (const LayoutMount *other = layout->mounts; other < end; other++)
            if (!(at->flags & MOUNT_SYSTEM) && (other->flags & MOUNT_CAN_HIDE) &&
                (path_within(at->source, other->source) || path_within(other->source, at->source)))
                at->flags |= MOUNT_CAN_HIDE;
}

void hide_add_to_layout(const Policy *policy, Layout *layout) {
    STRV_FOREACH (glob, &policy->hide)
        add_glob(policy, layout, glob);
    if (policy->hide.count > 0)
        include_second_views(layout);
}

bool hide_names(const Policy *policy, const Layout *layout, const char *path) {
    Layout trial = {.mounts = layout->mounts, .mount_count = layout->mount_count};
    STRV_FOREACH (glob, &policy->hide)
        add_glob(policy, &trial, glob);
    bool named = hidden_matches(&trial, path);
    strv_clear(&trial.hide);
    return named;
}
