/* The least of the FUSE protocol: a filesystem whose root is a regular file. Requests come from the
 * kernel, on the monitor's behalf. None is cached, so the disk is read just as it is over NBD. */
#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "backend/microvm/disk/disk.h"
#include "base/alloc.h"

#define FILE_MODE (S_IFREG | 0600)
#define WRITE_MAX (128 * KIB)

typedef struct Request {
    struct fuse_in_header header;
    union {
        struct fuse_read_in read;
        struct fuse_write_in write;
    };
    char data[WRITE_MAX]; /* of a write */
} Request;

_Static_assert(sizeof(struct fuse_read_in) == sizeof(struct fuse_write_in), "`data` follows both");

int disk_mount_file(const char *path, Error *error) {
    cleanup_close int fuse = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);
    cleanup_free char *options =
        xasprintf("fd=%d,rootmode=%o,user_id=%u,group_id=%u", fuse, S_IFREG, getuid(), getgid());
    if (fuse < 0 || mknod(path, FILE_MODE, 0) < 0 ||
        mount("disk", path, "fuse", MS_NOSUID | MS_NODEV | MS_NOEXEC, options) < 0)
        return fail_errno(error, "cannot serve the guest's disk through " FUSE_DEVICE);
    return take_fd(&fuse);
}

/* Until it has been asked about, the file has an owner that the namespace lacks, and so cannot be
 * opened for writing. */
int disk_await_file(const char *path, Error *error) {
    return stat(path, &(struct stat){0}) < 0 ? fail_errno(error, "the guest's disk is not served")
                                             : 0;
}

static int reply_with(Buf *out, const void *body, size_t size) {
    buf_add(out, body, size);
    return 0;
}
#define REPLY(out, type, ...) reply_with(out, &(struct type){__VA_ARGS__}, sizeof(struct type))

static int answer(Disk *disk, const Request *request, Buf *out) {
    switch (request->header.opcode) {
    case FUSE_INIT:
        return REPLY(out, fuse_init_out, FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION,
                     .flags = FUSE_BIG_WRITES, .max_write = WRITE_MAX);
    case FUSE_GETATTR:
        return REPLY(out, fuse_attr_out, .attr_valid = INT32_MAX,
                     .attr = {FUSE_ROOT_ID, DISK_BYTES, .mode = FILE_MODE, .nlink = 1,
                              .uid = getuid(), .gid = getgid()});
    case FUSE_OPEN:
        return REPLY(out, fuse_open_out, .open_flags = FOPEN_DIRECT_IO);
    case FUSE_READ:
        return disk_read(disk, request->read.offset, request->read.size, out);
    case FUSE_WRITE:
        TRY(disk_write(disk, request->write.offset, request->data,
                       MIN(request->write.size, WRITE_MAX)));
        return REPLY(out, fuse_write_out, request->write.size);
    default:
        return -ENOSYS;
    }
}

void disk_serve_file(Disk *disk, int fuse) {
    cleanup_free Request *request = NEW(Request);
    while (TEMP_FAILURE_RETRY(read(fuse, request, sizeof *request)) > 0) {
        cleanup_buf Buf body = {0};
        int result = answer(disk, request, &body);
        struct fuse_out_header header = {(uint32_t)(sizeof header + buf_size(&body)), result,
                                         request->header.unique};
        const struct iovec parts[] = {{&header, sizeof header},
                                      {(void *)buf_data(&body), buf_size(&body)}};
        /* ENOENT is for a request that takes no answer, or is no longer waited for. */
        if (writev(fuse, parts, COUNT(parts)) < 0 && errno != ENOENT)
            return;
    }
}
