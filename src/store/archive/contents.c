#include "store/archive/contents.h"

int contents_write(struct archive *archive, int64_t size, int fd, Error *error) {
    const void *data;
    size_t count;
    la_int64_t offset;
    int state;
    while ((state = archive_read_data_block(archive, &data, &count, &offset)) == ARCHIVE_OK) {
        if (offset < 0 || offset > size || count > (uint64_t)(size - offset))
            return fail(error, EBADMSG, "it has data beyond its size");
        for (ssize_t done = 0, wrote; (size_t)done < count; done += wrote)
            if ((wrote = pwrite(fd, (const char *)data + done, count - done, offset + done)) < 0)
                return fail_errno(error, "cannot write it");
    }
    if (state != ARCHIVE_EOF)
        return fail(error, EILSEQ, "%s", archive_error_string(archive) ?: "it is damaged");
    return ftruncate(fd, size) < 0 ? fail_errno(error, "cannot write it") : 0;
}
