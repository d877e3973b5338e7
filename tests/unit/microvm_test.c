/* The parts of hutch-vm that face a guest or a monitor which has turned hostile. */
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "backend/microvm/disk/disk.h"
#include "backend/microvm/share.h"
#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "unit.h"

#define HANDSHAKE_SIZE (18 + 10)
#define REPLY_SIZE 16
#define WRITE 1
#define TRIM 4
#define CONTENTS "what the file holds"

typedef struct Fixture {
    char top[32];
    char *usr;
    int saved;
    Disk disk;
    uint64_t file_at; /* on the disk */
} Fixture;

static int set_up(void **state) {
    Fixture *at = *state = NEW(Fixture);
    *at = (Fixture){"/tmp/hutch-volume-XXXXXX"};
    assert_non_null(mkdtemp(at->top));
    at->usr = path_join(at->top, USR_ENTRY);
    int top = at->disk.sources = open(at->top, O_PATH | O_CLOEXEC);
    umask(022);
    assert_int_equal(
        mkdirat(top, "usr", 0755) | mkdirat(top, "usr/bin", 0755) |
            mkdirat(top, "usr/private", 0700) |
            write_new_file(top, "usr/private/secret", 0644, "x", 1, NULL) |
            write_new_file(top, "usr/bin/file", 0644, CONTENTS, strlen(CONTENTS), NULL),
        0);
    cleanup_strv Strv sources = {0};
    strv_addf(&sources, USR_ENTRY "=%s", at->usr);
    at->saved = memory_file("volume", "", 0, NULL);
    Volume *volume = &at->disk.volumes[VOLUME_USR];
    assert_int_equal(volume_build(&sources, OWNERS_PUBLIC, at->saved, NULL), 0);
    assert_int_equal(volume_open(at->saved, volume, NULL), 0);
    for (size_t i = 0; i < volume->extent_count; i++)
        if (volume->extents[i].type == S_IFREG)
            at->file_at = (uint64_t)volume->extents[i].block * VOLUME_BLOCK;
    at->disk.stale = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return 0;
}

static int tear_down(void **state) {
    cleanup_free Fixture *at = *state;
    volume_close(&at->disk.volumes[VOLUME_USR]);
    close(at->disk.sources);
    close(at->disk.stale);
    close(at->saved);
    free(at->usr);
    return remove_tree(AT_FDCWD, at->top);
}

/* Returns the reply's error, or -1 if the server hung up instead. */
static int request(Disk *disk, uint16_t command, uint64_t offset, uint32_t size, Buf *data) {
    cleanup_buf Buf out = {0};
    put_u32(&out, 3);
    buf_add_text(&out, "IHAVEOPT");
    put_u32(&out, 1);
    put_u32(&out, 0);
    put_u32(&out, 0x25609513);
    put_u32(&out, command);
    put_u64(&out, 7);
    put_u64(&out, offset);
    put_u32(&out, size);
    if (command == WRITE && size <= strlen(CONTENTS))
        buf_add(&out, CONTENTS, size);
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    cleanup_close int client = pair[0];
    assert_int_equal(write_all(client, buf_data(&out), buf_size(&out)), 0);
    shutdown(client, SHUT_WR);
    disk_serve_nbd(disk, pair[1]);
    close(pair[1]);
    buf_clear(data);
    assert_int_equal(read_all(client, MIB, data), 0);
    if (buf_size(data) == HANDSHAKE_SIZE)
        return -1;
    Reader reply = reader_of(buf_data(data) + HANDSHAKE_SIZE + 4, 4);
    int code = (int)get_u32(&reply);
    buf_drain(data, HANDSHAKE_SIZE + REPLY_SIZE);
    return code;
}

static void serves_reads_within_the_disk(void **state) {
    Fixture *at = *state;
    cleanup_buf Buf data = {0};
    assert_int_equal(request(&at->disk, 0, at->file_at + 5, 512, &data), 0);
    assert_int_equal(buf_size(&data), 512);
    assert_string_equal(buf_data(&data), &CONTENTS[5]);
    assert_int_equal(request(&at->disk, 0, 2 * VOLUME_BYTES - 512, 512, &data), 0);
    assert_memory_equal(buf_data(&data), (char[512]){0}, 512);

    assert_int_equal(request(&at->disk, 0, DISK_BYTES, 512, &data), EIO);
    assert_int_equal(request(&at->disk, 0, VOLUME_BYTES - 1, 2, &data), EIO);
    assert_int_equal(request(&at->disk, 0, UINT64_MAX, 2, &data), EIO);
    assert_int_equal(request(&at->disk, 0, 0, UINT32_MAX, &data), EIO);
    assert_int_equal(buf_size(&data), 0);
    assert_int_equal(request(&at->disk, TRIM, 0, 0, &data), -1);
}

static void writes_only_within_the_scratch_file(void **state) {
    Disk *disk = &((Fixture *)*state)->disk;
    cleanup_buf Buf data = {0};
    const uint64_t start = VOLUME_SCRATCH * VOLUME_BYTES;
    assert_int_equal(request(disk, WRITE, start, 4, &data), EPERM);
    cleanup_close int file = openat(disk->sources, "scratch", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    disk->scratch = file;
    assert_int_equal(ftruncate(file, (off_t)(disk->scratch_bytes = 512)), 0);
    assert_int_equal(request(disk, WRITE, start + 508, 4, &data), 0);
    assert_int_equal(request(disk, 0, start + 508, 8, &data), 0);
    assert_memory_equal(buf_data(&data), "what\0\0\0", 8);

    assert_int_equal(request(disk, WRITE, start + 509, 4, &data), EPERM);
    assert_int_equal(request(disk, WRITE, 0, 4, &data), EPERM);
    assert_int_equal(request(disk, WRITE, UINT64_MAX, 4, &data), EPERM);
    assert_int_equal(request(disk, WRITE, start, UINT32_MAX, &data), -1);
    assert_int_equal(lseek(file, 0, SEEK_END), 512);
}

static void leaves_out_what_is_not_public(void **state) {
    const Volume *volume = &((Fixture *)*state)->disk.volumes[VOLUME_USR];
    assert_non_null(memmem(volume->mapping, volume->mapping_size, "private", 7));
    assert_null(memmem(volume->mapping, volume->mapping_size, "secret", 6));
}

static void notices_changes(void **state) {
    Fixture *at = *state;
    const Volume *volume = &at->disk.volumes[VOLUME_USR];
    cleanup_buf Buf data = {0};
    eventfd_t count;
    assert_int_equal(write_setting(at->disk.sources, "usr/bin/file", NULL, CONTENTS " now"), 0);
    assert_true(volume_is_current(volume, at->usr));
    assert_int_equal(eventfd_read(at->disk.stale, &count), -1);
    assert_int_equal(request(&at->disk, 0, at->file_at, 512, &data), EIO);
    assert_int_equal(eventfd_read(at->disk.stale, &count), 0);

    usleep(20000); /* past a tick of the clock that stamps files */
    assert_int_equal(mkdirat(at->disk.sources, "usr/bin/new", 0755), 0);
    assert_false(volume_is_current(volume, at->usr));
}

static void refuses_a_saved_volume_that_is_cut_short(void **state) {
    const Fixture *at = *state;
    for (off_t size = lseek(at->saved, 0, SEEK_END) - 2; size >= 0; size -= 7) {
        Volume volume;
        assert_int_equal(ftruncate(at->saved, size), 0);
        assert_true(volume_open(at->saved, &volume, NULL) < 0);
    }
}

static bool only_set_id_modes_fail(int dir) {
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && share_refuse_set_id_modes(NULL) == 0 &&
           fchmodat(dir, "usr/bin/file", 0700, 0) == 0 &&
           fchmodat(dir, "usr/bin/file", 04700, 0) < 0 && errno == EPERM &&
           mknodat(dir, "node", S_IFREG | 02700, 0) < 0 &&
           openat(dir, "new", O_CREAT | O_WRONLY, 04700) < 0 &&
           openat(dir, "new", O_CREAT | O_WRONLY, 0700) >= 0;
}

static void the_share_makes_no_set_id_file(void **state) {
    pid_t pid = fork();
    if (pid == 0)
        _exit(!only_set_id_modes_fail(((Fixture *)*state)->disk.sources));
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(serves_reads_within_the_disk),
        TEST(writes_only_within_the_scratch_file),
        TEST(leaves_out_what_is_not_public),
        TEST(notices_changes),
        TEST(refuses_a_saved_volume_that_is_cut_short),
        TEST(the_share_makes_no_set_id_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
