#include "store/files/upper.h"

#include <sys/xattr.h>

#include "base/text.h"
#include "store/files/attributes.h"
#include "store/files/walk.h"

static int remove_overlay_notes(int fd, Error *error) {
    cleanup_strv Strv names = {0};
    TRY(xattr_list(fd, &names, error));
    STRV_FOREACH (name, &names)
        if (text_after(name, "user.overlay.") && !streq(name, OPAQUE_XATTR) &&
            fremovexattr(fd, name) < 0)
            return fail_errno(error, "cannot remove its attribute %s", name);
    return 0;
}

static int tidy_entry(void *count, const Entry *entry, Error *error) {
    if (++*(size_t *)count > LAYER_ENTRIES_MAX)
        return fail(error, EFBIG, "there are more than %d files", LAYER_ENTRIES_MAX);
    if (S_ISSOCK(entry->status.st_mode) && unlinkat(entry->dir, entry->name, 0) < 0)
        return fail_errno(error, "cannot remove the socket");
    return remove_overlay_notes(entry->fd, error);
}

int upper_tidy(int upper, Error *error) {
    size_t count = 0;
    TRY(remove_overlay_notes(upper, error));
    return walk_layer(upper, &(Visitor){tidy_entry, NULL, &count}, error);
}
