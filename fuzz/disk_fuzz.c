/* What a microVM's monitor asks of the disk server, which has one small volume. No answer shows a
 * file that the volume only links to. */
#include <sys/stat.h>

#include "backend/microvm/disk/disk.h"
#include "base/io.h"
#include "fuzz.h"

#define CANARY "not in the volume"

static Reader requests;
static size_t answered;

/* The linker puts these in the place of the socket. */
__typeof__(read_exactly) __wrap_read_exactly;
__typeof__(write_all) __wrap_write_all, __real_write_all;
enum { SOCKET = -2 };

int __wrap_read_exactly(int fd, void *data, size_t size) {
    if (size > requests.left)
        return -EPIPE;
    memcpy(data, get_raw(&requests, size), size);
    return 0;
}

int __wrap_write_all(int fd, const void *data, size_t size) {
    if (fd != SOCKET)
        return __real_write_all(fd, data, size);
    CHECK(!memmem(data, size, CANARY, strlen(CANARY)));
    /* Or the time would go on copying. */
    return (answered += size) > MIB ? -EPIPE : 0;
}

static void make_disk(Disk *disk) {
    static const char contents[3 * VOLUME_BLOCK + 1] = "contents";
    const char *path;
    int dir = disk->sources = scratch_folder(&path);
    cleanup_strv Strv sources = {0};
    strv_addf(&sources, "shown=%s/shown", path);
    CHECK(mkdirat(dir, "shown", 0755) == 0 && symlinkat("../canary", dir, "shown/link") == 0);
    CHECK(write_new_file(dir, "shown/file", 0644, contents, sizeof contents, NULL) == 0);
    CHECK(write_new_file(dir, "canary", 0644, CANARY, strlen(CANARY), NULL) == 0);
    cleanup_close int file = openat(dir, "volume", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    CHECK(volume_build(&sources, OWNERS_USER, file, NULL) == 0);
    CHECK(volume_open(file, &disk->volumes[0], NULL) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Disk disk = {.stale = -1};
    if (!disk.volumes[0].mapping)
        make_disk(&disk);
    requests = reader_of(data, size);
    answered = 0;
    disk_serve_nbd(&disk, SOCKET);
    return 0;
}
