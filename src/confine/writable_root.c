#include "confine/writable_root.h"

#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "wire/places.h"

#define ABOVE "above"

const OwnFolder OWN_FOLDERS[] = {
    {"/dev"}, {"/proc"}, {"/sys"}, {SANDBOX_ASSETS}, {SANDBOX_RUN, .writable = true}, {0},
};

/* Calls by different accounts share the last two, which a sticky bit would hinder. */
static const struct {
    const char *path;
    mode_t mode;
} SCRATCH[] = {
    {"/tmp", 01777}, {SANDBOX_SHM, 01777}, {SANDBOX_WORKSPACE, 0777}, {SANDBOX_RUN, 0777}};

int writable_root_add_scratch(int storage, Error *error) {
    TRY(make_dirs(&SANDBOX_RUN[1], 0755, error));
    cleanup_free char *run = xasprintf("/proc/self/fd/%d/" WRITABLE_ROOT_RUN, storage);
    if (mkdir(run, 0755) < 0 || mount(run, &SANDBOX_RUN[1], NULL, MS_BIND, NULL) < 0)
        return fail_errno(error, "cannot mount " SANDBOX_RUN);
    for (size_t i = 0; i < COUNT(SCRATCH); i++) {
        TRY(make_dirs(SCRATCH[i].path + 1, 0755, error));
        if (chmod(SCRATCH[i].path + 1, SCRATCH[i].mode) < 0)
            return fail_errno(error, "cannot open %s to all accounts", SCRATCH[i].path);
    }
    /* As a mount of its own, it stays writable when /dev does not. */
    if (mount(&SANDBOX_SHM[1], &SANDBOX_SHM[1], NULL, MS_BIND, NULL) < 0)
        return fail_errno(error, "cannot mount " SANDBOX_SHM);
    return 0;
}

int writable_root_raise_etc(Error *error) {
    if (mkdir("../" ABOVE, 0755) < 0 || rename("etc", "../" ABOVE "/etc") < 0)
        return fail_errno(error, "cannot provide the sandbox's own files in /etc");
    return 0;
}

int writable_root_mount(const Layout *layout, const Layers *layers, int storage, Error *error) {
    const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
    cleanup_close int above = open(ABOVE, flags), own = open(WRITABLE_ROOT_OWN, flags);
    if (above < 0 || own < 0 || mkdir(WRITABLE_ROOT_MOUNT, 0755) < 0)
        return fail_errno(error, "cannot prepare the writable root");
    /* With one id there is nobody else to become. */
    Overlay overlay = {layers, above, own, storage, .set_id = layout->ids.source != IDS_SINGLE};
    return overlay_mount(&overlay, WRITABLE_ROOT_MOUNT, error);
}
