#include "backend/microvm/kernel.h"

#include <glob.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "wire/places.h"

#define KERNEL_FIX "or set HUTCH_VM_KERNEL to boot/vmlinuz-VERSION in an unpacked kernel package"

/* A cloud kernel has few drivers to probe, and boots several times faster. */
static bool is_better(const char *path, const char *best) {
    bool cloud = strstr(path, "-cloud-"), best_cloud = strstr(best, "-cloud-");
    return cloud != best_cloud ? cloud : strverscmp(path, best) > 0;
}

static int take_named(const char *path, char **out, Error *error) {
    cleanup_free char *real = realpath(path, NULL);
    if (!real || access(real, R_OK) < 0)
        return fail_errno(error, "cannot read HUTCH_VM_KERNEL, %s", path);
    if (!text_after(path_basename(real), "vmlinuz-"))
        return fail(error, EINVAL,
                    "HUTCH_VM_KERNEL must name a file called vmlinuz-VERSION, not %s", real);
    *out = TAKE(real);
    return 0;
}

int kernel_find(char **out, Error *error) {
    const char *named = getenv("HUTCH_VM_KERNEL");
    if (named && named[0])
        return take_named(named, out, error);
    cleanup(globfree) glob_t found = {0};
    if (glob("/boot/vmlinuz-*", 0, NULL, &found) != 0)
        return fail(
            error, ENOENT,
            "there is no kernel for the guest: install linux-image-cloud-amd64, " KERNEL_FIX);
    const char *best = NULL;
    for (char **path = found.gl_pathv; *path; path++)
        if (access(*path, R_OK) == 0 && (!best || is_better(*path, best)))
            best = *path;
    if (!best)
        return fail(error, EACCES,
                    "only root may read the kernels in /boot: run `sudo chmod +r %s`, " KERNEL_FIX,
                    found.gl_pathv[0]);
    *out = xstrdup(best);
    return 0;
}

/* Offsets in the header that the kernel's Documentation/arch/x86/boot.rst describes. */
enum { SETUP_SECTORS_AT = 0x1f1, MAGIC_AT = 0x202, PAYLOAD_AT = 0x248, SECTOR = 512 };
#define PAYLOAD_MAX (256 * MIB)

static const struct {
    const char magic[2], *program, *package;
    bool ends_with_size; /* so the size that the kernel's build appends is part of it */
} PACKINGS[] = {
    {{0x1f, (char)0x8b}, "gzip", "gzip", true},
    {{(char)0xfd, '7'}, "xz", "xz-utils"},
    {{0x28, (char)0xb5}, "zstd", "zstd"},
    {{0x02, 0x21}, "lz4", "lz4"},
};

typedef struct Payload {
    int file;
    off_t offset;
    size_t size;
    char *unpacker;
} Payload;

static void payload_clear(Payload *payload) {
    close_fd(&payload->file);
    free(payload->unpacker);
}

static int find_payload(const char *kernel, Payload *out, Error *error) {
    uint32_t place[2];
    char head[PAYLOAD_AT + sizeof place], magic[2];
    if ((out->file = open(kernel, O_RDONLY | O_CLOEXEC)) < 0)
        return fail_errno(error, "cannot read %s", kernel);
    if (read_exactly(out->file, head, sizeof head) < 0 || memcmp(head + MAGIC_AT, "HdrS", 4) != 0)
        return fail(error, EINVAL, "%s is no kernel for x86-64", kernel);
    memcpy(place, head + PAYLOAD_AT, sizeof place);
    out->offset = (off_t)((uint8_t)head[SETUP_SECTORS_AT] + 1) * SECTOR + place[0];
    bool whole = place[1] > sizeof(uint32_t) && place[1] <= PAYLOAD_MAX &&
                 pread(out->file, magic, sizeof magic, out->offset) == sizeof magic;
    for (size_t i = 0; whole && i < COUNT(PACKINGS); i++) {
        if (memcmp(magic, PACKINGS[i].magic, sizeof magic) != 0)
            continue;
        out->size = place[1] - (PACKINGS[i].ends_with_size ? 0 : sizeof(uint32_t));
        if (!(out->unpacker = find_program(PACKINGS[i].program, SANDBOX_PATH)))
            return fail(error, ENOENT, "install %s, which is needed to unpack %s",
                        PACKINGS[i].package, kernel);
        return 0;
    }
    return fail(error, ENOTSUP, "%s is compressed in a way that hutch does not know", kernel);
}

int kernel_check_unpacking(const char *kernel, Error *error) {
    cleanup(payload_clear) Payload payload = {0};
    return find_payload(kernel, &payload, error);
}

int kernel_unpack(const char *kernel, int fd, Error *error) {
    cleanup(payload_clear) Payload payload = {0};
    TRY(find_payload(kernel, &payload, error));
    cleanup_free char *bytes = xcalloc(payload.size, 1);
    if (pread(payload.file, bytes, payload.size, payload.offset) != (ssize_t)payload.size)
        return fail(error, EINVAL, "%s is cut short", kernel);
    cleanup_close int packed = memory_file("kernel", bytes, payload.size, error);
    TRY(packed);
    const char *argv[] = {payload.unpacker, "-dc", NULL};
    pid_t pid = spawn(&(Spawn){argv, NULL, (int[]){packed, fd}, 2}, error);
    TRY(pid);
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status != 0)
        return fail(error, EINVAL, "%s cannot unpack %s into the cache", payload.unpacker, kernel);
    return 0;
}
