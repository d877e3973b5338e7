/* A saved volume is the number of its extents, the extents, and its bytes, all as they lie in
 * memory. It is mapped, so every machine that uses it shares one copy. */
#include "backend/microvm/disk/volume.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"

/* A folder's entries cannot change without its ctime, which cannot be set back. A file's changes
 * with every new link to it, though its contents stay. */
uint64_t volume_stamp(const struct stat *status) {
    struct timespec time = S_ISDIR(status->st_mode) ? status->st_ctim : status->st_mtim;
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

int volume_save(const Buf *extents, const Buf *bytes, int fd, Error *error) {
    uint64_t count = buf_size(extents) / sizeof(Extent);
    if (write_all(fd, &count, sizeof count) < 0 ||
        write_all(fd, buf_data(extents), buf_size(extents)) < 0 ||
        write_all(fd, buf_data(bytes), buf_size(bytes)) < 0)
        return fail_errno(error, "cannot save the guest's disk");
    return 0;
}

static bool is_sound(const Volume *volume, size_t byte_count) {
    for (size_t i = 0; i < volume->extent_count; i++) {
        const Extent *extent = &volume->extents[i];
        bool inside =
            extent->contents <= byte_count && extent->size <= byte_count - extent->contents;
        if (extent->path >= byte_count || (extent->type != S_IFREG && !inside))
            return false;
    }
    return volume->extent_count > 0 && volume->bytes[byte_count - 1] == '\0';
}

int volume_open(int fd, Volume *out, Error *error) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(error, "cannot read the guest's disk");
    size_t size = (size_t)status.st_size;
    uint64_t *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (start == MAP_FAILED)
        return fail_errno(error, "cannot map the guest's disk");
    *out = (Volume){.extents = (Extent *)(start + 1), .mapping = start, .mapping_size = size};
    if (size > sizeof *start && *start < (size - sizeof *start) / sizeof(Extent)) {
        out->extent_count = *start;
        out->bytes = (const char *)(out->extents + out->extent_count);
        if (is_sound(out, size - (size_t)(out->bytes - (char *)start)))
            return 0;
    }
    volume_close(out);
    return fail(error, EINVAL, "the guest's disk is damaged");
}

void volume_close(Volume *volume) {
    if (volume->mapping)
        munmap(volume->mapping, volume->mapping_size);
    *volume = (Volume){0};
}

bool volume_is_current(const Volume *volume, const char *path) {
    cleanup_close int top = open(path, O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < volume->extent_count; i++) {
        const Extent *extent = &volume->extents[i];
        if (extent->type != S_IFDIR)
            continue;
        const char *slash = strchr(volume->bytes + extent->path, '/');
        struct stat status;
        if (fstatat(top, slash ? slash + 1 : "", &status, AT_EMPTY_PATH) < 0 ||
            volume_stamp(&status) != extent->stamp)
            return false;
    }
    return true;
}

static int read_from_file(const Volume *volume, const Extent *extent, int dir, uint64_t offset,
                          void *data, size_t size) {
    /* The filter refuses openat2, so a link that has replaced a folder is followed. It cannot lead
     * out of the jail, and what it finds must still have this very size and time. */
    cleanup_close int fd = openat(dir, volume->bytes + extent->path,
                                  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || errno == ELOOP || errno == ENOTDIR ? -ESTALE : -EIO;
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size != extent->size || volume_stamp(&status) != extent->stamp)
        return -ESTALE;
    return pread(fd, data, size, (off_t)offset) == (ssize_t)size ? 0 : -EIO;
}

/* The last that starts at or before `offset`. The first starts at 0. */
static size_t extent_at(const Volume *volume, uint64_t offset) {
    size_t low = 0, high = volume->extent_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (volume->extents[middle].block <= offset / VOLUME_BLOCK)
            low = middle;
        else
            high = middle;
    }
    return low;
}

int volume_read(const Volume *volume, int dir, uint64_t offset, void *data, size_t size) {
    memset(data, 0, size);
    for (size_t i = extent_at(volume, offset); i < volume->extent_count; i++) {
        const Extent *extent = &volume->extents[i];
        uint64_t start = (uint64_t)extent->block * VOLUME_BLOCK;
        if (start >= offset + size)
            break;
        uint64_t from = MAX(start, offset), to = MIN(start + extent->size, offset + size);
        if (from >= to)
            continue;
        char *out = (char *)data + (from - offset);
        if (extent->type == S_IFREG)
            TRY(read_from_file(volume, extent, dir, from - start, out, to - from));
        else
            memcpy(out, volume->bytes + extent->contents + (from - start), to - from);
    }
    return 0;
}
