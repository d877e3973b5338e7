#include "builder/copy/item.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/io.h"

/* In the spool, the path, the link and the contents follow. Only this build of hutch reads it. */
typedef struct Header {
    uint64_t mode, named, path_size, link_size, size;
    struct timespec time;
} Header;

ssize_t item_read(const Item *item, off_t done, void *block, size_t size, Error *error) {
    size = MIN(size, (size_t)(item->status.st_size - done));
    ssize_t got = size ? pread(item->fd, block, size, item->offset + done) : 0;
    if (got < 0)
        return fail_errno(error, "cannot read it");
    return size && !got ? fail(error, EIO, "it shrank while it was being read") : got;
}

static int put(Spool *spool, const void *data, size_t size, size_t summed, Error *error) {
    checksum_add(&spool->checksum, data, summed);
    int result = spool->fd < 0 ? 0 : write_all(spool->fd, data, size);
    return result < 0 ? fail(error, -result, "cannot store a copy: %s", strerror(-result)) : 0;
}

int spool_add(void *arg, const Item *item, Error *error) {
    Spool *spool = arg;
    char block[64 * KIB];
    Header header = {item->status.st_mode,
                     item->named,
                     strlen(item->path),
                     strlen(item->link),
                     item->fd < 0 ? 0 : (uint64_t)item->status.st_size,
                     item->status.st_mtim};
    if (header.size > spool->bytes_max - spool->bytes)
        return fail(error, EFBIG, "the sources hold more than %llu MB; raise --disk",
                    (unsigned long long)(spool->bytes_max / MIB));
    spool->bytes += header.size;
    TRY(put(spool, &header, sizeof header, offsetof(Header, time), error));
    TRY(put(spool, item->path, header.path_size, header.path_size, error));
    TRY(put(spool, item->link, header.link_size, header.link_size, error));
    for (off_t done = 0; (uint64_t)done < header.size;) {
        ssize_t size = item_read(item, done, block, sizeof block, error);
        TRY((int)size);
        TRY(put(spool, block, (size_t)size, (size_t)size, error));
        done += size;
    }
    return 0;
}

static bool take(int fd, off_t *offset, void *data, size_t size) {
    bool whole = pread(fd, data, size, *offset) == (ssize_t)size;
    *offset += (off_t)size;
    return whole;
}

int spool_replay(int fd, ItemSink *sink, void *arg, Error *error) {
    Header header;
    for (off_t offset = 0, end = lseek(fd, 0, SEEK_END); offset != end;) {
        char path[PATH_MAX] = "", link[PATH_MAX] = "";
        if (!take(fd, &offset, &header, sizeof header) || header.path_size >= sizeof path ||
            header.link_size >= sizeof link || !take(fd, &offset, path, header.path_size) ||
            !take(fd, &offset, link, header.link_size))
            return fail(error, EIO, "cannot read the copy of the sources");
        Item item = {path,
                     header.named,
                     .link = link,
                     .fd = fd,
                     .offset = offset,
                     .status = {.st_mode = (mode_t)header.mode,
                                .st_size = (off_t)header.size,
                                .st_mtim = header.time}};
        if (sink(arg, &item, error) < 0)
            return streq(path, ".") ? error_negative(-error->code)
                                    : fail_prefix(error, "cannot copy %.300s", path);
        offset += (off_t)header.size;
    }
    return 0;
}
