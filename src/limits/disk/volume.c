#include "limits/disk/volume.h"

#include <linux/loop.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "confine/disk.h"
#include "limits/disk/format.h"

#define BLOCK_BYTES 4096
#define LOOP_TRIES 64
/* From the kernel's linux/ext4.h, which older systems lack. */
#define EXT4_IOC_SHUTDOWN _IOR('X', 125, uint32_t)
#define EXT4_GOING_FLAGS_NOLOGFLUSH 2

/* Returns the open device, which lets go of the file at its last close. */
static int attach_loop(int control, Volume *volume, Error *error) {
    /* Direct I/O keeps each page from being cached twice. */
    struct loop_config config = {.fd = (uint32_t)volume->file,
                                 .block_size = BLOCK_BYTES,
                                 .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO};
    /* Another process may take the free device before we do. */
    for (int tries = 0; tries < LOOP_TRIES; tries++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        snprintf(volume->device, sizeof volume->device, "/dev/loop%d", number);
        cleanup_close int device = number < 0 ? -1 : open(volume->device, O_RDWR | O_CLOEXEC);
        if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) == 0)
            return take_fd(&device);
        if (errno != EBUSY && errno != ENXIO)
            return fail(error, ENOTSUP, "cannot set up a loop device: %s", strerror(errno));
    }
    return fail(error, EBUSY, "every loop device was taken");
}

static int build(const char *parent, uint64_t bytes, Volume *volume, Error *error) {
    cleanup_close int control = geteuid() == 0 ? open("/dev/loop-control", O_RDWR | O_CLOEXEC) : -1;
    if (!disk_can_format() || control < 0)
        return fail(error, ENOTSUP, "a hard bound needs root, loop devices and mkfs.ext4");
    volume->file = open(parent, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (volume->file < 0 || ftruncate(volume->file, (off_t)bytes) < 0)
        return errno == EOPNOTSUPP || errno == EFBIG
                   ? fail(error, ENOTSUP, "%s cannot hold such a file", parent)
                   : fail_errno(error, "cannot create a disk in %s", parent);
    cleanup_close int device = attach_loop(control, volume, error);
    TRY(device);
    TRY(disk_format(volume->device, error));
    volume->mount = disk_mount_device(volume->device, error);
    if (volume->mount == -EPERM || volume->mount == -EACCES || volume->mount == -ENODEV)
        return fail(error, ENOTSUP, "this host does not let hutch mount ext4");
    return MIN(volume->mount, 0);
}

int volume_make(const char *parent, uint64_t bytes, Volume *out, Error *error) {
    *out = (Volume){.file = -1, .mount = -1};
    int result = build(parent, bytes, out, error);
    if (result < 0)
        close_fd(&out->file);
    return result;
}

uint64_t volume_footprint(const Volume *volume) {
    struct stat status;
    return fstat(volume->file, &status) == 0 ? (uint64_t)status.st_blocks * S_BLKSIZE : 0;
}

void volume_discard(Volume *volume) {
    cleanup_close int root = openat(volume->mount, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    ioctl(root, EXT4_IOC_SHUTDOWN, &(uint32_t){EXT4_GOING_FLAGS_NOLOGFLUSH});
    close_fd(&root);
    close_fd(&volume->mount);
    close_fd(&volume->file);
}
