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

struct CacheWriter {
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

DEFINE_CLEANUP(CacheWriter, cache_writer_free)

int cache_writer_new(const char *cache, CacheWriter **out, Error *error) {
    cleanup(cache_writer_free_p) CacheWriter *writer = NEW(CacheWriter);
    *writer = (CacheWriter){
        xstrdup(cache), PACKAGE_PARTIAL_PREFIX, .cache = -1, .entry = -1, .files = -1, .file = -1,
        .folder = -1};
    random_hex(writer->name + strlen(PACKAGE_PARTIAL_PREFIX),
               sizeof writer->name - strlen(PACKAGE_PARTIAL_PREFIX));
    TRY(make_dirs(cache, 0700, error));
    if ((writer->cache = open(cache, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_errno(error, "cannot open %s", cache);
    int how = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    if (mkdirat(writer->cache, writer->name, 0755) < 0 ||
        (writer->entry = openat(writer->cache, writer->name, how)) < 0 ||
        flock(writer->entry, LOCK_SH) < 0 ||
        mkdirat(writer->entry, PACKAGE_ENTRY_FILES, 0755) < 0 ||
        (writer->files = openat(writer->entry, PACKAGE_ENTRY_FILES, how)) < 0 ||
        fchmod(writer->files, 0755) < 0)
        return fail_errno(error, "cannot make a folder in %s", cache);
    *out = TAKE(writer);
    return 0;
}

void cache_writer_free(CacheWriter *writer) {
    if (!writer)
        return;
    /* Once it is committed, nothing has this name. */
    if (writer->entry >= 0)
        remove_tree(writer->cache, writer->name);
    close_fd(&writer->cache);
    close_fd(&writer->entry);
    close_fd(&writer->files);
    close_fd(&writer->file);
    close_fd(&writer->folder);
    buf_clear(&writer->record);
    free(writer->folder_path);
    free(writer->cache_path);
    free(writer);
}

static int charge(CacheWriter *writer, uint64_t size, Error *error) {
    if (++writer->count > CACHE_ENTRY_FILES_MAX || size > PACKAGE_ENTRY_BYTES_MAX ||
        (writer->bytes += size + ENTRY_COST) > PACKAGE_ENTRY_BYTES_MAX)
        return fail(error, EFBIG, "they take more than %d files or %ju MB", CACHE_ENTRY_FILES_MAX,
                    (uintmax_t)(PACKAGE_ENTRY_BYTES_MAX / MIB));
    return 0;
}

/* Modes are set outright: whatever the umask, the code's own uid must be able to read. */
static int enter_folder(CacheWriter *writer, const char *path, Error *error) {
    if (writer->folder_path && streq(writer->folder_path, path))
        return 0;
    cleanup_strv Strv names = {0};
    strv_split(&names, path, "/");
    if (names.count > DEPTH_MAX)
        return fail(error, ENAMETOOLONG, "a path is more than %d folders deep", DEPTH_MAX);
    free(TAKE(writer->folder_path));
    close_fd(&writer->folder);
    writer->folder = open_beneath(writer->files, ".", O_RDONLY | O_DIRECTORY, 0);
    STRV_FOREACH (name, &names) {
        cleanup_close int parent = take_fd(&writer->folder);
        bool made = mkdirat(parent, name, 0755) == 0;
        if (made)
            TRY(charge(writer, 0, error));
        writer->folder = open_beneath(parent, name, O_RDONLY | O_DIRECTORY, 0);
        if (writer->folder < 0)
            return fail(error, EIO, "cannot make a folder: %s", strerror(-writer->folder));
        if (made && fchmod(writer->folder, 0755) < 0)
            return fail_errno(error, "cannot set a folder's mode");
    }
    writer->folder_path = xstrdup(path);
    return 0;
}

static int make_link(CacheWriter *writer, const char *name, const char *target, Error *error) {
    cleanup_free char *joined = path_join(writer->folder_path, target);
    cleanup_free char *leads_to = path_normalize(joined);
    if (leads_to[0] == '/' || path_has_segment(leads_to, ".."))
        return fail(error, EINVAL, "a symbolic link leads out of the packages");
    return symlinkat(target, writer->folder, name) < 0 ? fail_errno(error, "cannot make a link")
                                                       : 0;
}

typedef struct Header {
    uint8_t kind;
    size_t path_size;
    uint64_t size;
} Header;

/* Zeros until all of it has arrived. */
static Header header_of(const CacheWriter *writer) {
    Reader reader = reader_of(buf_data(&writer->record), buf_size(&writer->record));
    Header header = {.kind = get_u8(&reader)};
    header.path_size = get_u16(&reader);
    header.size = get_u64(&reader);
    return reader.bad ? (Header){0} : header;
}

static size_t record_size(Header header) {
    return HEADER_SIZE + header.path_size + (header.kind == 'l' ? MIN(header.size, PATH_MAX) : 0);
}

static int begin_record(CacheWriter *writer, Header header, Error *error) {
    writer->ended = header.kind == '.';
    if (writer->ended)
        return 0;
    const char *text = buf_data(&writer->record) + HEADER_SIZE;
    if (!header.kind || !strchr("fxl", header.kind) ||
        strlen(text) != buf_size(&writer->record) - HEADER_SIZE ||
        (header.kind == 'l' && header.size >= PATH_MAX))
        return fail(error, EPROTO, "the installer's output is malformed");
    cleanup_free char *given = xmemdup(text, header.path_size);
    TRY(path_check_relative(given, error));
    TRY(charge(writer, header.size, error));
    cleanup_free char *path = path_normalize(given), *folder = path_dirname(path);
    TRY(enter_folder(writer, folder, error));
    if (header.kind == 'l')
        return make_link(writer, path_basename(path), text + header.path_size, error);

    writer->left = header.size;
    writer->file =
        open_beneath(writer->folder, path_basename(path), O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (writer->file < 0)
        return fail(error, EIO, "cannot make a file: %s", strerror(-writer->file));
    if (fchmod(writer->file, header.kind == 'x' ? 0755 : 0644) < 0)
        return fail_errno(error, "cannot set a file's mode");
    return 0;
}

/* Returns how many bytes it took. */
static int feed_some(CacheWriter *writer, const char *data, size_t size, Error *error) {
    if (writer->ended)
        return fail(error, EPROTO, "the installer's output goes on past its end");
    if (writer->left > 0) {
        size_t taken = MIN(writer->left, MIN(size, MIB));
        int result = write_all(writer->file, data, taken);
        if (result < 0)
            return fail(error, -result, "cannot write to the cache: %s", strerror(-result));
        writer->left -= taken;
        return (int)taken;
    }
    close_fd(&writer->file);
    size_t taken = MIN(size, record_size(header_of(writer)) - buf_size(&writer->record));
    buf_add(&writer->record, data, taken);
    if (buf_size(&writer->record) == record_size(header_of(writer))) {
        TRY(begin_record(writer, header_of(writer), error));
        buf_clear(&writer->record);
    }
    return (int)taken;
}

int cache_writer_feed(CacheWriter *writer, const void *data, size_t size, Error *error) {
    for (size_t at = 0; at < size;) {
        int taken = feed_some(writer, (const char *)data + at, size - at, error);
        TRY(taken);
        at += (size_t)taken;
    }
    return 0;
}

int cache_writer_commit(CacheWriter *writer, const char *key, uint64_t cache_bytes_max,
                        Error *error) {
    if (!writer->ended)
        return fail(error, EPROTO, "the installer's output was cut short");
    cleanup_free char *size = xasprintf("%ju", (uintmax_t)writer->bytes);
    TRY(write_new_file(writer->entry, PACKAGE_ENTRY_SIZE, 0644, size, strlen(size), error));
    return package_cache_add(writer->cache_path, writer->name, key, cache_bytes_max, error);
}
