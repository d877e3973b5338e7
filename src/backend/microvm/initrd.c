/* The archive is an uncompressed cpio. Modules are looked for beside the kernel, so a package that
 * was only unpacked will do; such a one has no modules.dep, so each module is asked what it needs.
 */
#include "backend/microvm/initrd.h"

#include <fts.h>
#include <sys/stat.h>

#include "backend/microvm/cache.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "wire/boot.h"
#include "wire/places.h"

#define FILE_MAX (64 * MIB)
#define UNPACK_TIMEOUT_MS 30000

static const char *const NEEDED[] = {"virtio_mmio", "virtio_blk", "erofs"};
/* Loaded only by a guest that needs them, which says so if they are missing. */
static const struct {
    const char *folder, *module;
} OPTIONAL[] = {{SHARE_MODULES, "virtiofs"}, {DISK_MODULES, "ext4"}, {ROOT_MODULES, "overlay"}};
static const char *const MODULE_PLACES[] = {"../lib/modules", "../usr/lib/modules"};
static const struct {
    const char *suffix, *unpacker;
} MODULE_FORMS[] = {{".ko", NULL}, {".ko.xz", "xz"}, {".ko.zst", "zstd"}, {".ko.gz", "gzip"}};

typedef struct Initrd {
    const char *kernel;
    bool vsock;
    char *init;
    char *modules;  /* the folder */
    Strv available; /* NAME=PATH, with no path for one that is built in */
    Strv added;
    Buf archive;
} Initrd;

static void initrd_clear(Initrd *initrd) {
    free(initrd->init);
    free(initrd->modules);
    strv_clear(&initrd->available);
    strv_clear(&initrd->added);
    buf_clear(&initrd->archive);
}

static void pad(Buf *archive) {
    while (buf_size(archive) % 4)
        put_u8(archive, 0);
}

static void add_entry(Buf *archive, const char *name, mode_t mode, const Buf *contents) {
    size_t size = contents ? buf_size(contents) : 0;
    /* inode, mode, uid, gid, links, time, size, four device numbers, name size, checksum */
    const size_t fields[] = {0, mode, 0, 0, 1, 0, size, 0, 0, 0, 0, strlen(name) + 1, 0};
    buf_add_text(archive, "070701");
    for (size_t i = 0; i < COUNT(fields); i++)
        buf_printf(archive, "%08zx", fields[i]);
    buf_add(archive, name, strlen(name) + 1);
    pad(archive);
    buf_add(archive, contents ? buf_data(contents) : "", size);
    pad(archive);
}

/* The kernel takes - and _ in a module's name for the same. */
static char *module_name(const char *file) {
    char *name = xmemdup(file, strcspn(file, "."));
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    return name;
}

static void note_module(Initrd *initrd, const char *file, const char *path) {
    cleanup_free char *name = module_name(path_basename(file));
    strv_addf(&initrd->available, "%s=%s", name, path);
}

static int list_modules(Initrd *initrd, Error *error) {
    cleanup_free char *boot = path_dirname(initrd->kernel);
    const char *version = path_basename(initrd->kernel) + strlen("vmlinuz-");
    for (size_t i = 0; i < COUNT(MODULE_PLACES) && !initrd->modules; i++) {
        cleanup_free char *folder = xasprintf("%s/%s/%s", boot, MODULE_PLACES[i], version);
        initrd->modules = realpath(folder, NULL);
    }
    if (!initrd->modules)
        return fail(error, ENOENT, "the modules of %s are not in %s/%s/%s", initrd->kernel, boot,
                    MODULE_PLACES[0], version);

    FTS *walk = fts_open((char *[]){initrd->modules, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!walk)
        return fail_errno(error, "cannot read %s", initrd->modules);
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F && strstr(entry->fts_name, ".ko"))
            note_module(initrd, entry->fts_name, entry->fts_path);
    fts_close(walk);

    cleanup_free char *list = path_join(initrd->modules, "modules.builtin");
    cleanup_buf Buf text = {0};
    TRY(read_file(AT_FDCWD, list, FILE_MAX, &text, error));
    cleanup_strv Strv built_in = {0};
    strv_split(&built_in, buf_data(&text), "\n");
    STRV_FOREACH (file, &built_in)
        note_module(initrd, file, "");
    return 0;
}

static int unpack_module(const char *unpacker, const char *path, Buf *out, Error *error) {
    cleanup_free char *program = find_program(unpacker, SANDBOX_PATH);
    if (!program)
        return fail(error, ENOENT, "install %s, which is needed to unpack %s", unpacker, path);
    int status = spawn_and_wait((const char *[]){program, "-dc", "--", path, NULL}, NULL, NULL, out,
                                NULL, UNPACK_TIMEOUT_MS, error);
    return status > 0 ? fail(error, EINVAL, "%s cannot unpack %s", unpacker, path) : status;
}

static int read_module(const char *path, Buf *out, Error *error) {
    for (size_t i = 0; i < COUNT(MODULE_FORMS); i++)
        if (text_ends_with(path, MODULE_FORMS[i].suffix))
            return MODULE_FORMS[i].unpacker
                       ? unpack_module(MODULE_FORMS[i].unpacker, path, out, error)
                       : read_file(AT_FDCWD, path, FILE_MAX, out, error);
    return fail(error, ENOTSUP, "%s is compressed in a way that hutch does not know", path);
}

static void find_needs(const Buf *module, Strv *out) {
    static const char key[] = "\0depends=";
    const char *at = memmem(buf_data(module), buf_size(module), key, sizeof key - 1);
    strv_split(out, at ? at + sizeof key - 1 : "", ",");
}

static int add_module(Initrd *initrd, const char *folder, const char *wanted, Error *error) {
    cleanup_free char *name = module_name(wanted);
    const char *path = env_get(&initrd->available, name);
    if (!path)
        return fail(error, ENOENT, "%s has no %s module; use Debian's linux-image-cloud-amd64",
                    initrd->kernel, name);
    if (!path[0] || strv_contains(&initrd->added, name))
        return 0;
    strv_add(&initrd->added, name);
    cleanup_buf Buf module = {0};
    TRY(read_module(path, &module, error));
    cleanup_strv Strv needs = {0};
    find_needs(&module, &needs);
    STRV_FOREACH (need, &needs)
        TRY(add_module(initrd, folder, need, error));
    /* Its place in the archive puts its name after those of all that it needs. */
    cleanup_free char *entry = xasprintf("%s/%010zu-%s", folder, buf_size(&initrd->archive), name);
    add_entry(&initrd->archive, entry, S_IFREG | 0400, &module);
    return 0;
}

static int make_initrd(void *arg, int fd, Error *error) {
    Initrd *initrd = arg;
    cleanup_buf Buf init = {0};
    TRY(read_file(AT_FDCWD, initrd->init, FILE_MAX, &init, error));
    add_entry(&initrd->archive, "init", S_IFREG | 0500, &init);
    TRY(list_modules(initrd, error));
    add_entry(&initrd->archive, BOOT_MODULES, S_IFDIR | 0500, NULL);
    for (size_t i = 0; i < COUNT(NEEDED); i++)
        TRY(add_module(initrd, BOOT_MODULES, NEEDED[i], error));
    TRY(add_module(initrd, BOOT_MODULES,
                   initrd->vsock ? "vmw_vsock_virtio_transport" : "virtio_console", error));
    if (initrd->vsock)
        add_entry(&initrd->archive, VSOCK_MARK, S_IFREG | 0400, NULL);
    for (size_t i = 0; i < COUNT(OPTIONAL); i++) {
        if (!env_get(&initrd->available, OPTIONAL[i].module))
            continue;
        add_entry(&initrd->archive, OPTIONAL[i].folder, S_IFDIR | 0500, NULL);
        TRY(add_module(initrd, OPTIONAL[i].folder, OPTIONAL[i].module, error));
    }
    add_entry(&initrd->archive, "TRAILER!!!", 0, NULL);
    int result = write_all(fd, buf_data(&initrd->archive), buf_size(&initrd->archive));
    return result < 0 ? fail(error, -result, "cannot write to the cache: %s", strerror(-result))
                      : 0;
}

int initrd_prepare(const char *kernel, bool vsock, char **out, Error *error) {
    cleanup(initrd_clear) Initrd initrd = {kernel, vsock};
    TRY(helper_path("hutch-init", &initrd.init, error));
    cleanup_buf Buf key = {0};
    cache_key_add_file(&key, kernel);
    cache_key_add_file(&key, initrd.init);
    put_u8(&key, vsock);
    CacheRecipe recipe = {"initrd", &key, "preparing the guest's kernel", make_initrd,
                          .arg = &initrd};
    cleanup_close int fd = cache_get(&recipe, out, error);
    return MIN(fd, 0);
}
