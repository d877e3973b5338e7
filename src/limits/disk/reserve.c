#include "limits/disk/reserve.h"

#include <linux/magic.h>
#include <sys/statvfs.h>

#include "base/path.h"

#define RESERVE_BYTES (1024 * MIB)
#define RESERVE_INODES 16384
#define SMALL_DISK_SHARE 8
/* Sandboxes go on writing between two looks, so they are ended well before the reserve. */
#define MARGIN_FACTOR 2

static uint64_t above_margin(uint64_t available, uint64_t total, uint64_t reserve) {
    return available - MIN(available, MARGIN_FACTOR * MIN(reserve, total / SMALL_DISK_SHARE));
}

uint64_t reserve_headroom(const struct statfs *host) {
    uint64_t unit = (uint64_t)host->f_frsize;
    /* Btrfs has no fixed number of inodes, and says 0. */
    if (host->f_files > 0 && above_margin(host->f_ffree, host->f_files, RESERVE_INODES) == 0)
        return 0;
    return above_margin(host->f_bavail * unit, host->f_blocks * unit, RESERVE_BYTES);
}

int reserve_check_host(const char *path, bool inherits_noexec, Error *error) {
    struct statfs host;
    if (statfs(path, &host) < 0) {
        if (errno != ENOENT || streq(path, "/"))
            return fail_errno(error, "cannot look at %s", path);
        cleanup_free char *parent = path_dirname(path);
        return reserve_check_host(parent, inherits_noexec, error);
    }
    const char *flaw = host.f_type == TMPFS_MAGIC || host.f_type == RAMFS_MAGIC ? "is in memory"
                       : host.f_flags & ST_RDONLY                               ? "is read-only"
                       : inherits_noexec && (host.f_flags & ST_NOEXEC) ? "is mounted noexec"
                                                                       : NULL;
    if (flaw)
        return fail(error, ENOTSUP,
                    "%s %s, so it cannot hold disk storage; set HUTCH_STATE_DIR to another folder",
                    path, flaw);
    if (reserve_headroom(&host) == 0)
        return fail(error, EDQUOT,
                    "the host's disk at %s is nearly full, and the rest is kept in reserve; free "
                    "some space or use --storage memory",
                    path);
    return 0;
}
