#include "confine/proc_view.h"

#include <sys/mount.h>

#include "base/text.h"
#include "wire/places.h"

const char *proc_view_target(const LayoutFile *file) {
    return text_after(file->path, SANDBOX_PROC "/") ? file->path + strlen(SANDBOX_ASSETS) : NULL;
}

int proc_view_mount(const Layout *layout, Error *error) {
    for (const LayoutFile *file = layout->files; file < layout->files + layout->file_count;
         file++) {
        const char *target = proc_view_target(file);
        if (target && mount(file->path + 1, target + 1, NULL, MS_BIND, NULL) < 0)
            return fail_errno(error, "cannot replace %s", target);
    }
    return 0;
}
