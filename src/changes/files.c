#include "changes/files.h"

#include <sha2.h>

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"

int open_regular(int dir, const char *path) {
    struct stat status;
    cleanup_close int fd = open_beneath(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    TRY(fd);
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? take_fd(&fd) : -EINVAL;
}

int open_parent(int dir, const char *path) {
    cleanup_free char *above = path_dirname(path);
    return open_beneath(dir, above, O_PATH | O_DIRECTORY, 0);
}

char *read_link(int dir, const char *path) {
    char target[PATH_MAX];
    cleanup_close int parent = open_parent(dir, path);
    ssize_t size = parent < 0 ? -1 : readlinkat(parent, path_basename(path), target, sizeof target);
    return size > 0 ? xmemdup(target, (size_t)size) : NULL;
}

int copy_bytes(int from, int to, uint64_t size) {
    static char block[256 * KIB];
    for (size_t part; (part = MIN(size, sizeof block)) > 0; size -= part) {
        TRY(read_exactly(from, block, part));
        TRY(write_all(to, block, part));
    }
    return 0;
}

char *digest_bytes(int file, uint64_t offset, uint64_t size, char out[static SHA256_HEX_SIZE]) {
    static uint8_t piece[64 * KIB];
    SHA2_CTX context;
    SHA256Init(&context);
    out[0] = '\0';
    for (uint64_t done = 0; done < size;) {
        ssize_t got = pread(file, piece, MIN(sizeof piece, size - done), (off_t)(offset + done));
        if (got <= 0)
            return out;
        SHA256Update(&context, piece, (size_t)got);
        done += (uint64_t)got;
    }
    return SHA256End(&context, out);
}
