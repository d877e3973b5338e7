/* Two libarchive readers are chained: the first decompresses, the second parses tar. Between them
 * the plain stream is counted and hashed, since that is what an image's diff_ids describe. */
#include "store/archive/layer.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "store/archive/contents.h"
#include "store/files/attributes.h"
#include "store/files/walk.h"
#include "store/tree.h"

#define BLOCK_SIZE (128 * KIB)
#define NOBODY 65534U

typedef struct Unpacker {
    Layer *layer;
    int root;
    struct archive *plain, *tar;
    Checksum checksum;
    uint64_t streamed; /* plain bytes of this layer */
    Error stream_error;
    json_t *made; /* as a set: this layer's paths and their parents, which whiteouts spare */
    char block[BLOCK_SIZE];
} Unpacker;

static int too_large(const UnpackBudget *budget, Error *error) {
    return fail(error, EFBIG,
                "the image unpacks to more than %llu MB; raise --max-size to allow it",
                (unsigned long long)(budget->bytes_max / MIB));
}

static int archive_failure(Unpacker *u, struct archive *archive, Error *error) {
    if (u->stream_error.code)
        return fail(error, u->stream_error.code, "%s", u->stream_error.message);
    const char *why = archive_error_string(archive);
    return fail(error, EBADMSG, "it is no tar archive, or is damaged or cut short (%s)",
                why ? why : "no reason given");
}

static la_ssize_t read_plain(struct archive *tar, void *arg, const void **data) {
    Unpacker *u = arg;
    la_ssize_t size = archive_read_data(u->plain, u->block, sizeof u->block);
    if (size < 0)
        return archive_failure(u, u->plain, &u->stream_error), ARCHIVE_FATAL;
    u->streamed += (uint64_t)size;
    if (u->streamed > u->layer->budget->bytes_max)
        return too_large(u->layer->budget, &u->stream_error), ARCHIVE_FATAL;
    checksum_add(&u->checksum, u->block, (size_t)size);
    if (u->layer->progress)
        u->layer->progress(u->layer->arg, (uint64_t)archive_filter_bytes(u->plain, -1));
    *data = u->block;
    return size;
}

/* Returns whether the stream holds any bytes. Some builders write a layer with none. */
static int open_readers(Unpacker *u, Error *error) {
    struct archive_entry *entry;
    archive_read_support_filter_gzip(u->plain);
    archive_read_support_filter_zstd(u->plain);
    archive_read_support_filter_xz(u->plain);
    archive_read_support_filter_bzip2(u->plain);
    archive_read_support_format_empty(u->plain);
    archive_read_support_format_raw(u->plain);
    int state = archive_read_open_fd(u->plain, u->layer->input, BLOCK_SIZE);
    if (state == ARCHIVE_OK)
        state = archive_read_next_header(u->plain, &entry);
    if (state != ARCHIVE_OK)
        return state == ARCHIVE_EOF ? 0 : archive_failure(u, u->plain, error);
    archive_read_support_format_tar(u->tar);
    if (archive_read_open(u->tar, u, NULL, read_plain, NULL) != ARCHIVE_OK)
        return archive_failure(u, u->tar, error);
    return 1;
}

static int count_entry(UnpackBudget *budget, Error *error) {
    if (++budget->entries > budget->entries_max)
        return fail(error, EFBIG, "the image has more than %llu files",
                    (unsigned long long)budget->entries_max);
    return 0;
}

/* Relative and normalised; "." for the root. */
static int clean_path(const char *name, char **out, Error *error) {
    if (!name)
        return fail(error, EBADMSG, "an entry has no name");
    name += strspn(name, "/");
    TRY(path_check_relative(name[0] ? name : ".", error));
    *out = path_normalize(name);
    return 0;
}

/* By climbing, since links can make a short path lead deep. */
static int check_depth(const Unpacker *u, int dir, Error *error) {
    char up[3 * LAYER_DEPTH_MAX + 2] = ".";
    struct stat root, above;
    if (fstat(u->root, &root) < 0)
        return fail_errno(error, "cannot examine the root");
    for (size_t depth = 0; depth < LAYER_DEPTH_MAX; depth++) {
        if (fstatat(dir, up, &above, 0) < 0)
            return fail_errno(error, "cannot examine a folder");
        if (above.st_ino == root.st_ino)
            return 0;
        memcpy(up + 1 + 3 * depth, "/..", 4);
    }
    return fail(error, ELOOP, "folders are nested more than %d deep", LAYER_DEPTH_MAX);
}

static int make_dir(const Unpacker *u, int parent, const char *name, Error *error) {
    TRY(check_depth(u, parent, error));
    /* The folder above may pass on its group and its set-gid bit. */
    if (mkdirat(parent, name, 0755) < 0 || fchownat(parent, name, 0, 0, 0) < 0 ||
        fchmodat(parent, name, 0755, 0) < 0)
        return fail_errno(error, "cannot make the folder %s", name);
    return 0;
}

/* A folder is listed before its contents, and keeps the time that it was given. */
static void restore_time(int dir, const struct stat *before) {
    utimensat(dir, ".", (struct timespec[]){before->st_atim, before->st_mtim}, 0);
}

static int open_folder(Unpacker *u, const char *path, unsigned depth, Error *error);

/* Where a link leads nowhere yet, it is the link's target that is made. The path is not normalised,
 * since ".." after a link climbs from where that link leads. */
static int make_missing_folder(Unpacker *u, const char *path, unsigned depth, Error *error) {
    cleanup_free char *dir = path_dirname(path);
    cleanup_close int above = open_folder(u, dir, depth + 1, error);
    TRY(above);
    char target[PATH_MAX] = "";
    const char *name = path_basename(path);
    if (readlinkat(above, name, target, sizeof target - 1) > 0) {
        cleanup_free char *leads_to = path_join(dir, target);
        cleanup_close int made = open_folder(u, leads_to, depth + 1, error);
        return MIN(made, 0);
    }
    if (streq(name, "") || streq(name, ".") || streq(name, ".."))
        return 0;
    TRY(count_entry(u->layer->budget, error));
    struct stat before;
    if (fstat(above, &before) < 0)
        return fail_errno(error, "cannot examine its folder");
    TRY(make_dir(u, above, name, error));
    restore_time(above, &before);
    return 0;
}

/* A tar need not list the folders above its files. */
static int open_folder(Unpacker *u, const char *path, unsigned depth, Error *error) {
    int fd = open_in_root(u->root, path, O_PATH | O_DIRECTORY);
    if (fd == -ENOENT && depth < LAYER_DEPTH_MAX) {
        TRY(make_missing_folder(u, path, depth, error));
        fd = open_in_root(u->root, path, O_PATH | O_DIRECTORY);
    }
    if (fd == -ENOENT)
        return fail(error, ELOOP, "folders are nested more than %d deep", LAYER_DEPTH_MAX);
    return fd < 0 ? fail(error, -fd, "cannot open its folder: %s", strerror(-fd)) : fd;
}

static int remove_entry(int dir, const char *name, Error *error) {
    int result = remove_tree(dir, name);
    if (result < 0 && result != -ENOENT)
        return fail(error, -result, "cannot remove %s: %s", name, strerror(-result));
    return 0;
}

static int hide_contents(Unpacker *u, DIR *entries, const char *path, Error *error);

/* Removes what earlier layers put at `path`. What this layer put there stays, in whichever order
 * its tar lists the file and the whiteout. */
static int hide(Unpacker *u, int dir, const char *path, Error *error) {
    if (!json_object_get(u->made, path))
        return remove_entry(dir, path_basename(path), error);
    cleanup_dir DIR *entries = open_dir_beneath(dir, path_basename(path));
    return entries ? hide_contents(u, entries, path, error) : 0;
}

static int hide_contents(Unpacker *u, DIR *entries, const char *path, Error *error) {
    for (const char *name; (name = next_entry(entries));) {
        cleanup_free char *child = path_join(streq(path, ".") ? "" : path, name);
        TRY(hide(u, dirfd(entries), child, error));
    }
    return 0;
}

static int apply_whiteout(Unpacker *u, int parent, const char *path, Error *error) {
    const char *name = path_basename(path), *hidden = name + strlen(WHITEOUT);
    if (streq(hidden, "") || streq(hidden, ".") || streq(hidden, ".."))
        return fail(error, EBADMSG, "the whiteout names no file");
    cleanup_free char *dir = path_dirname(path);
    if (streq(name, WHITEOUT_OPAQUE)) {
        cleanup_dir DIR *entries = open_dir_beneath(parent, ".");
        return entries ? hide_contents(u, entries, dir, error)
                       : fail_errno(error, "cannot list its folder");
    }
    cleanup_free char *target = path_join(streq(dir, ".") ? "" : dir, hidden);
    return hide(u, parent, target, error);
}

static void remember(Unpacker *u, const char *path) {
    cleanup_free char *rest = xstrdup(path);
    for (char *end = strchr(rest, '\0'); end; end = strrchr(rest, '/')) {
        *end = '\0';
        if (json_object_get(u->made, rest))
            return;
        json_object_set_new_nocheck(u->made, rest, json_true());
    }
}

static int copy_contents(Unpacker *u, int fd, la_int64_t size, Error *error) {
    int result = contents_write(u->tar, size, fd, error);
    return result == -EILSEQ ? archive_failure(u, u->tar, error) : result;
}

static int make_file(Unpacker *u, struct archive_entry *entry, int parent, const char *name,
                     Error *error) {
    UnpackBudget *budget = u->layer->budget;
    la_int64_t size = archive_entry_size(entry);
    if (size < 0 || (uint64_t)size > budget->bytes_max - budget->bytes)
        return too_large(budget, error);
    budget->bytes += (uint64_t)size;

    cleanup_close int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(error, "cannot create it");
    return copy_contents(u, fd, size, error);
}

static int make_hard_link(Unpacker *u, const char *to, int parent, const char *name, Error *error) {
    cleanup_free char *target = NULL;
    TRY(clean_path(to, &target, error));
    cleanup_free char *dir = path_dirname(target);
    cleanup_close int from = open_in_root(u->root, dir, O_PATH | O_DIRECTORY);
    if (from < 0)
        errno = -from;
    if (from < 0 || linkat(from, path_basename(target), parent, name, 0) < 0)
        return fail_errno(error, "cannot link it to %s", target);
    return 0;
}

/* An owner that the namespace lacks becomes nobody, or root if there is no other, and must not
 * pass its set-id bit on. */
static unsigned fit_id(const Unpacker *u, la_int64_t id, mode_t set_id, mode_t *mode) {
    if (id >= 0 && id < u->layer->ids)
        return (unsigned)id;
    *mode &= ~set_id;
    return u->layer->ids > NOBODY ? NOBODY : 0;
}

static int set_xattrs(Unpacker *u, struct archive_entry *entry, int fd, Error *error) {
    /* A folder may have them from an earlier layer, and anything from its folder's default ACL. */
    cleanup_strv Strv old = {0};
    TRY(xattr_list_kept(fd, &old, error));
    STRV_FOREACH (name, &old)
        if (fremovexattr(fd, name) < 0)
            return fail_errno(error, "cannot remove its attribute %s", name);

    const char *name;
    const void *value;
    size_t size;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        if (xattr_is_kept(name) && fsetxattr(fd, name, value, size, 0) < 0)
            u->layer->budget->lost_xattrs++;
    return 0;
}

static int set_attributes(Unpacker *u, struct archive_entry *entry, int parent, const char *name,
                          Error *error) {
    la_int64_t uid = archive_entry_uid(entry), gid = archive_entry_gid(entry);
    /* Python recompiles a module whose time differs from that in its cached bytecode. */
    struct stat status = {.st_mode = archive_entry_mode(entry),
                          .st_mtim = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)}};
    status.st_uid = fit_id(u, uid, S_ISUID, &status.st_mode);
    status.st_gid = fit_id(u, gid, S_ISGID, &status.st_mode);
    u->layer->budget->lost_owners += status.st_uid != uid || status.st_gid != gid;
    TRY(attributes_set(parent, name, &status, error));
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return 0;
    cleanup_close int fd = open_beneath(parent, name, O_RDONLY, 0);
    if (fd < 0)
        return fail(error, -fd, "cannot open it: %s", strerror(-fd));
    return set_xattrs(u, entry, fd, error);
}

/* Returns whether there is something new, or a folder, to give the entry's attributes to. */
static int create(Unpacker *u, struct archive_entry *entry, int parent, const char *name,
                  Error *error) {
    const char *link = archive_entry_symlink(entry);
    mode_t type = archive_entry_hardlink(entry) ? 0 : archive_entry_filetype(entry);
    struct stat old;
    if (fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) == 0) {
        if (type == AE_IFDIR && S_ISDIR(old.st_mode))
            return 1;
        /* Never write through what is there: it may be a link, or belong to an earlier layer. */
        TRY(remove_entry(parent, name, error));
    }
    if (archive_entry_hardlink(entry))
        return make_hard_link(u, archive_entry_hardlink(entry), parent, name, error);
    if (type == AE_IFDIR)
        return make_dir(u, parent, name, error) ?: 1;
    if (type == AE_IFREG)
        return make_file(u, entry, parent, name, error) ?: 1;
    if (type == AE_IFLNK && symlinkat(link ? link : "", parent, name) < 0)
        return fail_errno(error, "cannot make the link");
    if (type == AE_IFIFO && mkfifoat(parent, name, 0600) < 0)
        return fail_errno(error, "cannot make the FIFO");
    return type == AE_IFLNK || type == AE_IFIFO;
}

static int make_entry(Unpacker *u, struct archive_entry *entry, const char *path, Error *error) {
    cleanup_free char *dir = path_dirname(path);
    cleanup_close int parent = open_folder(u, dir, 0, error);
    TRY(parent);
    struct stat above;
    if (fstat(parent, &above) < 0)
        return fail_errno(error, "cannot examine its folder");
    bool whiteout = u->layer->whiteouts && text_after(path_basename(path), WHITEOUT);
    int made = whiteout ? apply_whiteout(u, parent, path, error)
                        : create(u, entry, parent, path_basename(path), error);
    TRY(made);
    if (made)
        TRY(set_attributes(u, entry, parent, path_basename(path), error));
    restore_time(parent, &above);
    return 0;
}

static int apply_entry(Unpacker *u, struct archive_entry *entry, Error *error) {
    cleanup_free char *path = NULL;
    TRY(count_entry(u->layer->budget, error));
    TRY(clean_path(archive_entry_pathname(entry), &path, error));
    if (!path || streq(path, "."))
        return 0;
    if (u->layer->whiteouts)
        remember(u, path);
    if (make_entry(u, entry, path, error) < 0)
        return fail_prefix(error, "%.200s", path);
    return 0;
}

static int apply_entries(Unpacker *u, Error *error) {
    struct archive_entry *entry;
    int state;
    /* A warning is about a name that is not in the locale's encoding; its bytes are kept. */
    while ((state = archive_read_next_header(u->tar, &entry)) == ARCHIVE_OK ||
           state == ARCHIVE_WARN)
        TRY(apply_entry(u, entry, error));
    if (state != ARCHIVE_EOF)
        return archive_failure(u, u->tar, error);

    /* The digest covers the padding after the last entry too. */
    const void *rest;
    la_ssize_t size;
    while ((size = read_plain(u->tar, u, &rest)) > 0)
        continue;
    return size < 0 ? archive_failure(u, u->plain, error) : 0;
}

static int unpack(Unpacker *u, Error *error) {
    Layer *layer = u->layer;
    checksum_start(&u->checksum, layer->diff_id);
    int has_bytes = open_readers(u, error);
    TRY(has_bytes);
    if (has_bytes)
        TRY(apply_entries(u, error));
    checksum_end(&u->checksum, layer->digest);
    if (layer->diff_id && !streq(layer->digest, layer->diff_id))
        return fail(error, EBADMSG, "it does not match its digest %s: its own is %s",
                    layer->diff_id, layer->digest);
    return 0;
}

int layer_apply(Layer *layer, int root, Error *error) {
    cleanup_free Unpacker *u = NEW(Unpacker);
    cleanup_json json_t *made = json_object();
    u->layer = layer;
    u->root = root;
    u->made = made;
    u->plain = archive_read_new();
    u->tar = archive_read_new();
    if (!u->plain || !u->tar)
        abort();
    int result = unpack(u, error);
    archive_read_free(u->tar);
    archive_read_free(u->plain);
    return result;
}
