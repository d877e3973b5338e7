/* The entry is received under a name of its own, and held, so that another hutch can tell it from
 * an abandoned one. Every path is opened beneath it with no link followed; links are only ever
 * created, and mean something only inside a sandbox. */
#include "packages/cache_writer.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "packages/cache.h"

#define HEADER_SIZE 11
#define DEPTH_MAX 64
/* What a file or folder is taken to cost beside its contents. */
#define ENTRY_COST (4 * KIB)

struct Parcel {
    char *cache_path;
    char name[sizeof PACKAGE_PARTIAL_PREFIX + 16];
    int cache, entry, files;
    bool ended;
    uint64_t bytes, count;

    Buf record; /* the header and path so far; for a link, its target too */
    int file;   /* whose contents are arriving, or -1 */
    uint64_t left;
    char *folder_path; /* of the last record, since its neighbours follow it */
    int folder;
};

DEFINE_CLEANUP(Parcel, parcel_free)

int parcel_new(const char *cache, Parcel **out, Error *error) {
    cleanup(parcel_free_p) Parcel *parcel = NEW(Parcel);
    *parcel = (Parcel){
        xstrdup(cache), PACKAGE_PARTIAL_PREFIX, .cache = -1, .entry = -1, .files = -1, .file = -1,
        .folder = -1};
    random_hex(parcel->name + strlen(PACKAGE_PARTIAL_PREFIX),
               sizeof parcel->name - strlen(PACKAGE_PARTIAL_PREFIX));
    TRY(make_dirs(cache, 0700, error));
    if ((parcel->cache = open(cache, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_errno(error, "cannot open %s", cache);
    int how = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    if (mkdirat(parcel->cache, parcel->name, 0755) < 0 ||
        (parcel->entry = openat(parcel->cache, parcel->name, how)) < 0 ||
        flock(parcel->entry, LOCK_SH) < 0 ||
        mkdirat(parcel->entry, PACKAGE_ENTRY_FILES, 0755) < 0 ||
        (parcel->files = openat(parcel->entry, PACKAGE_ENTRY_FILES, how)) < 0 ||
        fchmod(parcel->files, 0755) < 0)
        return fail_errno(error, "cannot make a folder in %s", cache);
    *out = TAKE(parcel);
    return 0;
}

void parcel_free(Parcel *parcel) {
    if (!parcel)
        return;
    /* Once it is committed, nothing has this name. */
    if (parcel->entry >= 0)
        remove_tree(parcel->cache, parcel->name);
    close_fd(&parcel->cache);
    close_fd(&parcel->entry);
    close_fd(&parcel->files);
    close_fd(&parcel->file);
    close_fd(&parcel->folder);
    buf_clear(&parcel->record);
    free(parcel->folder_path);
    free(parcel->cache_path);
    free(parcel);
}

static int charge(Parcel *parcel, uint64_t size, Error *error) {
    if (++parcel->count > PARCEL_FILES_MAX || size > PACKAGE_ENTRY_BYTES_MAX ||
        (parcel->bytes += size + ENTRY_COST) > PACKAGE_ENTRY_BYTES_MAX)
        return fail(error, EFBIG, "they take more than %d files or %ju MB", PARCEL_FILES_MAX,
                    (uintmax_t)(PACKAGE_ENTRY_BYTES_MAX / MIB));
    return 0;
}

/* Modes are set outright: whatever the umask, the code's own uid must be able to read. */
static int enter_folder(Parcel *parcel, const char *path, Error *error) {
    if (parcel->folder_path && streq(parcel->folder_path, path))
        return 0;
    cleanup_strv Strv names = {0};
    strv_split(&names, path, "/");
    if (names.count > DEPTH_MAX)
        return fail(error, ENAMETOOLONG, "a path is more than %d folders deep", DEPTH_MAX);
    free(TAKE(parcel->folder_path));
    close_fd(&parcel->folder);
    parcel->folder = open_beneath(parcel->files, ".", O_RDONLY | O_DIRECTORY, 0);
    STRV_FOREACH (name, &names) {
        cleanup_close int parent = take_fd(&parcel->folder);
        bool made = mkdirat(parent, name, 0755) == 0;
        if (made)
            TRY(charge(parcel, 0, error));
        parcel->folder = open_beneath(parent, name, O_RDONLY | O_DIRECTORY, 0);
        if (parcel->folder < 0)
            return fail(error, EIO, "cannot make a folder: %s", strerror(-parcel->folder));
        if (made && fchmod(parcel->folder, 0755) < 0)
            return fail_errno(error, "cannot set a folder's mode");
    }
    parcel->folder_path = xstrdup(path);
    return 0;
}

static int make_link(Parcel *parcel, const char *name, const char *target, Error *error) {
    cleanup_free char *joined = path_join(parcel->folder_path, target);
    cleanup_free char *leads_to = path_normalize(joined);
    if (leads_to[0] == '/' || path_has_segment(leads_to, ".."))
        return fail(error, EINVAL, "a symbolic link leads out of the packages");
    return symlinkat(target, parcel->folder, name) < 0 ? fail_errno(error, "cannot make a link")
                                                       : 0;
}

typedef struct Header {
    uint8_t kind;
    size_t path_size;
    uint64_t size;
} Header;

/* Zeros until all of it has arrived. */
static Header header_of(const Parcel *parcel) {
    Reader reader = reader_of(buf_data(&parcel->record), buf_size(&parcel->record));
    Header header = {.kind = get_u8(&reader)};
    header.path_size = get_u16(&reader);
    header.size = get_u64(&reader);
    return reader.bad ? (Header){0} : header;
}

static size_t record_size(Header header) {
    return HEADER_SIZE + header.path_size + (header.kind == 'l' ? MIN(header.size, PATH_MAX) : 0);
}

static int begin_record(Parcel *parcel, Header header, Error *error) {
    parcel->ended = header.kind == '.';
    if (parcel->ended)
        return 0;
    const char *text = buf_data(&parcel->record) + HEADER_SIZE;
    if (!header.kind || !strchr("fxl", header.kind) ||
        strlen(text) != buf_size(&parcel->record) - HEADER_SIZE ||
        (header.kind == 'l' && header.size >= PATH_MAX))
        return fail(error, EPROTO, "the installer's output is malformed");
    cleanup_free char *given = xmemdup(text, header.path_size);
    TRY(path_check_relative(given, error));
    TRY(charge(parcel, header.size, error));
    cleanup_free char *path = path_normalize(given), *folder = path_dirname(path);
    TRY(enter_folder(parcel, folder, error));
    if (header.kind == 'l')
        return make_link(parcel, path_basename(path), text + header.path_size, error);

    parcel->left = header.size;
    parcel->file =
        open_beneath(parcel->folder, path_basename(path), O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (parcel->file < 0)
        return fail(error, EIO, "cannot make a file: %s", strerror(-parcel->file));
    if (fchmod(parcel->file, header.kind == 'x' ? 0755 : 0644) < 0)
        return fail_errno(error, "cannot set a file's mode");
    return 0;
}

/* Returns how many bytes it took. */
static int feed_some(Parcel *parcel, const char *data, size_t size, Error *error) {
    if (parcel->ended)
        return fail(error, EPROTO, "the installer's output goes on past its end");
    if (parcel->left > 0) {
        size_t taken = MIN(parcel->left, MIN(size, MIB));
        int result = write_all(parcel->file, data, taken);
        if (result < 0)
            return fail(error, -result, "cannot write to the cache: %s", strerror(-result));
        parcel->left -= taken;
        return (int)taken;
    }
    close_fd(&parcel->file);
    size_t taken = MIN(size, record_size(header_of(parcel)) - buf_size(&parcel->record));
    buf_add(&parcel->record, data, taken);
    if (buf_size(&parcel->record) == record_size(header_of(parcel))) {
        TRY(begin_record(parcel, header_of(parcel), error));
        buf_clear(&parcel->record);
    }
    return (int)taken;
}

int parcel_feed(Parcel *parcel, const void *data, size_t size, Error *error) {
    for (size_t at = 0; at < size;) {
        int taken = feed_some(parcel, (const char *)data + at, size - at, error);
        TRY(taken);
        at += (size_t)taken;
    }
    return 0;
}

int parcel_commit(Parcel *parcel, const char *key, uint64_t cache_bytes_max, Error *error) {
    if (!parcel->ended)
        return fail(error, EPROTO, "the installer's output was cut short");
    cleanup_free char *size = xasprintf("%ju", (uintmax_t)parcel->bytes);
    TRY(write_new_file(parcel->entry, PACKAGE_ENTRY_SIZE, 0644, size, strlen(size), error));
    return package_cache_add(parcel->cache_path, parcel->name, key, cache_bytes_max, error);
}
