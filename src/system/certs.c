#include "system/certs.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "store/merge.h"

#define PREPARED "certs"

static const char *const LINKS[][2] = {
    {"ca-certificates.crt", CA_BUNDLE},
    {"java/cacerts", CA_KEY_STORE},
};

int certs_prepare(int dir, Error *error) {
    /* The last two are the mount point, which the host may lack. */
    static const char *const folders[] = {PREPARED, (PREPARED "/java"), "etc/ssl",
                                          ("." SYSTEM_CERTS)};
    for (size_t i = 0; i < COUNT(folders); i++)
        if ((mkdirat(dir, folders[i], 0755) < 0 && errno != EEXIST) ||
            fchmodat(dir, folders[i], 0755, 0) < 0)
            return fail_errno(error, "cannot make %s", folders[i]);
    for (size_t i = 0; i < COUNT(LINKS); i++) {
        cleanup_free char *path = path_join(PREPARED, LINKS[i][0]);
        if (symlinkat(LINKS[i][1], dir, path) < 0)
            return fail_errno(error, "cannot make %s", path);
    }
    return 0;
}

/* The copy of /etc, if it is mounted whole and nothing is mounted over or in its certificates. */
static const char *find_whole_copy(const Layout *layout) {
    const char *copy = NULL;
    for (const LayoutMount *at = layout->mounts; at < layout->mounts + layout->mount_count; at++) {
        if ((at->flags & MOUNT_DIVISIBLE) && streq(at->target, "/etc"))
            copy = at->source;
        else if (path_within(at->target, SYSTEM_CERTS) || path_within(SYSTEM_CERTS, at->target))
            return NULL;
    }
    return copy;
}

int certs_replace(Layout *layout, Error *error) {
    const char *copy = find_whole_copy(layout);
    if (copy) {
        cleanup_free char *folder = path_dirname(copy), *prepared = path_join(folder, PREPARED);
        layout_add_mount(layout, prepared, SYSTEM_CERTS, MOUNT_SYSTEM);
        return 0;
    }
    bool from_host = false;
    for (size_t i = 0; i < layout->mount_count; i++)
        from_host |= (layout->mounts[i].flags & MOUNT_DIVISIBLE) != 0;
    TRY(layout_make_room(layout, SYSTEM_CERTS, error));
    for (size_t i = 0; from_host && i < COUNT(LINKS); i++) {
        cleanup_free char *path = path_join(SYSTEM_CERTS, LINKS[i][0]);
        layout_add_link(layout, path, LINKS[i][1]);
    }
    return 0;
}
