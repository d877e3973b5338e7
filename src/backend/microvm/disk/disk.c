#include "backend/microvm/disk/disk.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "limits/disk/format.h"
#include "limits/disk/reserve.h"

/* The host's cache of the scratch file counts against the machine's memory, and the guest has a
 * cache of its own. */
#define UNSYNCED_MAX (32 * MIB)

int disk_make_scratch(const char *folder, uint64_t bytes, Error *error) {
    TRY(make_dirs(folder, 0700, error));
    TRY(reserve_check_host(folder, false, error));
    cleanup_close int file = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, (off_t)bytes) < 0)
        return fail_errno(error, "cannot create a disk in %s", folder);
    cleanup_free char *path = xasprintf("/proc/%d/fd/%d", getpid(), file);
    TRY(disk_format(path, error));
    return take_fd(&file);
}

static int read_scratch(const Disk *disk, uint64_t offset, void *data, size_t size) {
    memset(data, 0, size);
    if (offset >= disk->scratch_bytes)
        return 0;
    size = MIN(size, disk->scratch_bytes - offset);
    return pread(disk->scratch, data, size, (off_t)offset) == (ssize_t)size ? 0 : -EIO;
}

int disk_read(const Disk *disk, uint64_t offset, size_t size, Buf *out) {
    uint64_t number = offset / VOLUME_BYTES, within = offset % VOLUME_BYTES;
    if (size > DISK_TRANSFER_MAX || number >= VOLUME_COUNT || within + size > VOLUME_BYTES)
        return -EIO;
    void *data = buf_reserve(out, size);
    int result = number == VOLUME_SCRATCH
                     ? read_scratch(disk, within, data, size)
                     : volume_read(&disk->volumes[number], disk->sources, within, data, size);
    if (result == -ESTALE && number == VOLUME_USR)
        eventfd_write(disk->stale, 1);
    if (result < 0)
        return -EIO;
    buf_commit(out, size);
    return 0;
}

int disk_write(Disk *disk, uint64_t offset, const void *data, size_t size) {
    uint64_t within = offset % VOLUME_BYTES;
    if (offset / VOLUME_BYTES != VOLUME_SCRATCH || within + size > disk->scratch_bytes)
        return -EPERM;
    struct statfs host;
    if (fstatfs(disk->scratch, &host) < 0 || reserve_headroom(&host) < size)
        return -ENOSPC;
    if (pwrite(disk->scratch, data, size, (off_t)within) != (ssize_t)size)
        return -EIO;
    if ((disk->unsynced_bytes += size) < UNSYNCED_MAX)
        return 0;
    disk->unsynced_bytes = 0;
    if (fdatasync(disk->scratch) < 0)
        return -EIO;
    posix_fadvise(disk->scratch, 0, 0, POSIX_FADV_DONTNEED);
    return 0;
}
