#include "backend/microvm/image.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "confine/ids/id_range.h"

/* An overlay is mounted by a path. This one is in our own mount namespace, and is soon put back. */
#define BORROWED "/dev"

static int merge(const Layers *layers, Error *error) {
    if (layers->count == 1) /* of which the kernel makes no read-only overlay */
        return tree_copy(layers->fds[0], MOUNT_ATTR_RDONLY, error);
    TRY(overlay_mount_read_only(layers, BORROWED, error));
    cleanup_close int top = open(BORROWED, O_PATH | O_CLOEXEC);
    cleanup_close int tree = tree_copy(top, MOUNT_ATTR_RDONLY, error);
    TRY(tree);
    if (umount2(BORROWED, MNT_DETACH) < 0)
        return fail_errno(error, "cannot detach the image's layers");
    return take_fd(&tree);
}

int image_enter(const Layout *guest, const char *target, Layout *jail, Trees *trees, Error *error) {
    TRY(layers_open(&guest->layers, &trees->layers, error));
    TRY(id_range_become_root(&guest->ids, error));
    identity_accept_mapped_root();
    int tree = merge(&trees->layers, error);
    TRY(tree);
    *APPEND(jail->mounts, jail->mount_count) = (LayoutMount){xstrdup(""), xstrdup(target)};
    *APPEND(trees->items, trees->count) = (Tree){tree, .changes = -1};
    return 0;
}

int image_keep_only_reading(Error *error) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = 1U << CAP_DAC_READ_SEARCH, .permitted = 1U << CAP_DAC_READ_SEARCH}};
    if (syscall(SYS_capset, &header, sets) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(error, "cannot drop the privileges of the disk's server");
    return 0;
}
