#include "snapshots/writer.h"

#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "limits/disk/reserve.h"
#include "snapshots/owners.h"
#include "snapshots/reader.h"
#include "store/files/attributes.h"
#include "store/snapshot.h"
#include "store/tree.h"
#include "wire/layout.h"

#define BYTES_PER_ENTRY (2 * KIB)
#define LOOK_EVERY_BYTES MIB
#define ENTRIES_MAX 5000000

/* Its time is set last, since its contents would change it. */
typedef struct Folder {
    char *path;
    struct timespec modified;
    bool is_in_lower; /* just so, and then it is needed only for what is in it */
} Folder;

/* It is not made for as long as all that has come is the same as `twin`. */
typedef struct OpenFile {
    int parent, fd, twin, twin_parent;
    char *name;
    /* What to do if it proves the same. */
    enum { TWIN_LINK, TWIN_LEAVE_OUT, TWIN_COPY } use;
    struct stat status;
    Buf xattrs;
    uint64_t end; /* of its data so far */
} OpenFile;

static void file_free(OpenFile *file) {
    if (!file)
        return;
    close_fd(&file->parent);
    close_fd(&file->fd);
    close_fd(&file->twin);
    close_fd(&file->twin_parent);
    free(file->name);
    buf_clear(&file->xattrs);
    free(file);
}
DEFINE_CLEANUP(OpenFile, file_free)

static int charge(Writer *writer, uint64_t bytes, Error *error) {
    if ((writer->stored += bytes) > writer->most_bytes)
        return fail(error, EDQUOT, "the snapshots would be over snapshot_mb; remove some");
    return 0;
}

static int take_room(Writer *writer, uint64_t bytes, Error *error) {
    struct statfs disk;
    TRY(charge(writer, bytes, error));
    if ((writer->unseen += bytes) < LOOK_EVERY_BYTES)
        return 0;
    writer->unseen = 0;
    if (fstatfs(writer->dir, &disk) < 0 || reserve_headroom(&disk) == 0)
        return fail(error, ENOSPC, "the host's disk is down to its reserve");
    return 0;
}

static int write_data(void *arg, uint64_t offset, const void *data, size_t size, Error *error) {
    Writer *writer = arg;
    int fd = writer->file->fd;
    /* A byte in a block of its own takes all of that. */
    TRY(take_room(writer, size + (lseek(fd, 0, SEEK_CUR) == (off_t)offset ? 0 : 8 * KIB), error));
    int result = lseek(fd, (off_t)offset, SEEK_SET) < 0 ? -errno : write_all(fd, data, size);
    return result < 0 ? fail(error, -result, "cannot write a file: %s", strerror(-result)) : 0;
}

/* Makes the file after all, with what has come so far. */
static int part_from_twin(Writer *writer, Error *error) {
    OpenFile *file = writer->file;
    cleanup_close int twin = take_fd(&file->twin);
    TRY(take_room(writer, BYTES_PER_ENTRY + buf_size(&file->xattrs), error));
    file->fd = open_beneath(file->parent, file->name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (file->fd < 0)
        return fail(error, -file->fd, "cannot make %.200s: %s", file->name, strerror(-file->fd));
    return file->end ? read_contents(twin, file->end, &(TreeSink){NULL, write_data, writer}, error)
                     : 0;
}

static bool twin_has_hole(const OpenFile *file, uint64_t until) {
    off_t data = file->end < until ? lseek(file->twin, (off_t)file->end, SEEK_DATA) : (off_t)until;
    return data < 0 ? errno == ENXIO : (uint64_t)data >= until;
}

static int on_data(void *arg, uint64_t offset, const void *data, size_t size, Error *error) {
    static char theirs[TREE_DATA_MAX];
    Writer *writer = arg;
    OpenFile *file = writer->file;
    if (!file || offset < file->end)
        return fail(error, EBADMSG, "a file's data is out of order");
    writer->size += size;
    if (file->twin >= 0 && (!twin_has_hole(file, offset) ||
                            pread(file->twin, theirs, size, (off_t)offset) != (ssize_t)size ||
                            memcmp(data, theirs, size) != 0))
        TRY(part_from_twin(writer, error));
    file->end = offset + size;
    return file->twin >= 0 ? 0 : write_data(writer, offset, data, size, error);
}

static int close_file(Writer *writer, Error *error) {
    OpenFile *file = writer->file;
    if (!file)
        return 0;
    uint64_t size = MAX(file->end, (uint64_t)file->status.st_size);
    bool shared = false;
    if (file->twin >= 0 && twin_has_hole(file, size)) {
        /* A link is refused when a file has too many. */
        shared = file->use == TWIN_LEAVE_OUT ||
                 (file->use == TWIN_LINK &&
                  linkat(file->twin_parent, file->name, file->parent, file->name, 0) == 0);
        file->end = size;
    }
    /* It counts again, since it may outlive the other. */
    struct stat twin;
    if (shared && file->use == TWIN_LINK && fstat(file->twin, &twin) == 0)
        TRY(charge(writer, BYTES_PER_ENTRY + (uint64_t)twin.st_blocks * S_BLKSIZE, error));
    if (file->twin >= 0 && !shared)
        TRY(part_from_twin(writer, error));
    if (!shared && ftruncate(file->fd, (off_t)size) < 0)
        return fail_errno(error, "cannot write %.200s", file->name);
    if (!shared) {
        TRY(tree_set_xattrs(file->fd, reader_of(buf_data(&file->xattrs), buf_size(&file->xattrs)),
                            error));
        TRY(attributes_set(file->parent, file->name, &file->status, error));
    }
    file_free(TAKE(writer->file));
    return 0;
}

/* The path within the layers, or NULL for a part that has none. */
static const char *in_layers(const char *path) {
    return path_within(path, SNAPSHOT_FILES);
}

/* An overlay shows a lower file's count of links, for which gzip and cron refuse a file; and the
 * inode number of a file that was copied up changes if that count rises from one. So in a layer
 * only a file that has several names already is linked to. */
static bool open_twin(const Writer *writer, OpenFile *file, int other, const char *path,
                      struct stat *status) {
    const Layers *layers = writer->lower.count ? &writer->lower : &writer->bases;
    file->twin_parent = in_layers(path) ? stack_find(layers, in_layers(path), status)
                                        : stack_find(&(Layers){&other, other >= 0}, path, status);
    if (file->twin_parent < 0 || !S_ISREG(status->st_mode))
        return false;
    file->use = !in_layers(path)       ? TWIN_LINK
                : writer->lower.count  ? TWIN_LEAVE_OUT
                : status->st_nlink > 1 ? TWIN_LINK
                                       : TWIN_COPY;
    return (file->twin = open_beneath(file->twin_parent, file->name, O_RDONLY, 0)) >= 0;
}

static bool is_alike(const struct stat *ours, const struct stat *theirs) {
    return ((ours->st_mode == theirs->st_mode) ||
            (S_ISLNK(ours->st_mode) && S_ISLNK(theirs->st_mode))) &&
           ours->st_uid == theirs->st_uid && ours->st_gid == theirs->st_gid &&
           memcmp(&ours->st_mtim, &theirs->st_mtim, sizeof ours->st_mtim) == 0;
}

static bool has_xattrs(int fd, Reader wanted) {
    cleanup_buf Buf xattrs = {0};
    return tree_get_xattrs(fd, &xattrs, NULL) == 0 && buf_size(&xattrs) == wanted.left &&
           (wanted.left == 0 || memcmp(buf_data(&xattrs), wanted.next, wanted.left) == 0);
}

static int add_file(Writer *writer, const TreeEntry *entry, Error *error) {
    OpenFile *file = writer->file;
    struct stat twin;
    buf_add(&file->xattrs, entry->xattrs.next ?: (const uint8_t *)"", entry->xattrs.left);
    int other = writer->latest >= 0 ? writer->latest : writer->origin;
    bool has_twin = open_twin(writer, file, other, entry->path, &twin) &&
                    is_alike(&file->status, &twin) && twin.st_size == file->status.st_size &&
                    has_xattrs(file->twin, entry->xattrs);
    return has_twin ? 0 : part_from_twin(writer, error);
}

static int add_unchanged(Writer *writer, const TreeEntry *entry, Error *error) {
    OpenFile *file = writer->file;
    bool found = open_twin(writer, file, writer->origin, entry->path, &file->status);
    if (!found && entry->kind == TREE_COVERED) {
        file_free(TAKE(writer->file));
        return 0;
    }
    if (!found || (entry->size && entry->kind == TREE_UNCHANGED &&
                   entry->size != (uint64_t)file->status.st_size))
        return fail(error, ESTALE, "it is not as the sandbox was given it");
    file->end = (uint64_t)file->status.st_size;
    writer->size += MIN(file->end, (uint64_t)file->status.st_blocks * S_BLKSIZE);
    TRY(tree_get_xattrs(file->twin, &file->xattrs, error));
    return close_file(writer, error);
}

/* For a folder, a link or a FIFO. */
static bool is_in_lower(const Writer *writer, const OpenFile *place, const TreeEntry *entry) {
    struct stat theirs;
    char link[PATH_MAX] = "";
    cleanup_close int parent =
        in_layers(entry->path) ? stack_find(&writer->lower, in_layers(entry->path), &theirs) : -1;
    if (parent < 0 || !is_alike(&place->status, &theirs))
        return false;
    cleanup_close int folder =
        S_ISDIR(theirs.st_mode) ? open_beneath(parent, place->name, O_RDONLY, 0) : -1;
    return S_ISLNK(theirs.st_mode) ? readlinkat(parent, place->name, link, sizeof link - 1) > 0 &&
                                         streq(link, entry->link)
                                   : has_xattrs(folder, entry->xattrs);
}

static int add_folder(Writer *writer, const OpenFile *place, const TreeEntry *entry, Error *error) {
    if (mkdirat(place->parent, place->name, 0700) < 0 && errno != EEXIST)
        return fail_errno(error, "cannot make it");
    cleanup_close int fd = open_beneath(place->parent, place->name, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fail(error, EBADMSG, "it is given twice");
    *APPEND(writer->folders, writer->folder_count) =
        (Folder){xstrdup(entry->path), entry->modified, is_in_lower(writer, place, entry)};
    TRY(take_room(writer, BYTES_PER_ENTRY + entry->xattrs.left, error));
    TRY(tree_set_xattrs(fd, entry->xattrs, error));
    if (entry->kind == TREE_NEW_FOLDER && fsetxattr(fd, OPAQUE_XATTR, "y", 1, 0) < 0)
        return fail_errno(error, "cannot mark it as new");
    return attributes_set(place->parent, place->name, &place->status, error);
}

/* Both names must be in one layer, so a first one that was left out is written after all. */
static int add_hard_link(Writer *writer, const OpenFile *place, const TreeEntry *entry,
                         Error *error) {
    struct stat ours, first;
    cleanup_free char *above = path_dirname(entry->link);
    OpenFile *file = writer->file = NEW(OpenFile);
    *file = (OpenFile){open_beneath(writer->dir, above, O_PATH | O_DIRECTORY, 0), -1, -1, -1,
                       xstrdup(path_basename(entry->link))};
    cleanup_close int parent = file->parent < 0 ? -1 : fcntl(file->parent, F_DUPFD_CLOEXEC, 0);
    if (parent >= 0 && fstatat(parent, file->name, &first, AT_SYMLINK_NOFOLLOW) < 0 &&
        writer->lower.count && in_layers(entry->path) &&
        open_twin(writer, file, -1, entry->link, &file->status)) {
        cleanup_close int lower = stack_find(&writer->lower, in_layers(entry->path), &ours);
        bool is_linked = lower >= 0 && ours.st_ino == file->status.st_ino;
        file->use = is_linked ? TWIN_LEAVE_OUT : TWIN_COPY;
        file->end = (uint64_t)file->status.st_size;
        TRY(tree_get_xattrs(file->twin, &file->xattrs, error));
        TRY(close_file(writer, error));
        if (is_linked)
            return 0;
    }
    file_free(TAKE(writer->file));
    TRY(take_room(writer, BYTES_PER_ENTRY, error));
    return parent < 0 ||
                   linkat(parent, path_basename(entry->link), place->parent, place->name, 0) < 0
               ? fail(error, EBADMSG, "cannot link it to %.200s", entry->link)
               : 0;
}

static int add_other(Writer *writer, const OpenFile *place, const TreeEntry *entry, Error *error) {
    if (is_in_lower(writer, place, entry))
        return 0;
    TRY(take_room(writer, BYTES_PER_ENTRY, error));
    if ((entry->kind == TREE_SYMLINK
             ? symlinkat(entry->link, place->parent, place->name)
             : mknodat(place->parent, place->name, place->status.st_mode, 0)) < 0)
        return fail_errno(error, "cannot make it");
    return attributes_set(place->parent, place->name, &place->status, error);
}

static void keep_path(Writer *writer, const char *path, bool is_folder) {
    if (writer->lower.count && in_layers(path))
        json_object_set_nocheck(writer->kept, in_layers(path), json_boolean(is_folder));
}

/* Returns a descriptor. Folders that no entry has named are root's, and open to all. */
static int open_folder(Writer *writer, const char *path, Error *error) {
    int fd = open_beneath(writer->dir, path, O_PATH | O_DIRECTORY, 0);
    if (fd != -ENOENT)
        return fd < 0 ? fail(error, EBADMSG, "%.200s is no folder", path) : fd;
    cleanup_free char *above = path_dirname(path);
    cleanup_close int parent = open_folder(writer, above, error);
    TRY(parent);
    TRY(take_room(writer, BYTES_PER_ENTRY, error));
    keep_path(writer, path, true);
    if (mkdirat(parent, path_basename(path), 0755) < 0 ||
        fchownat(parent, path_basename(path), owner_to_store(0), owner_to_store(0),
                 AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot make %.200s", path);
    return open_folder(writer, path, error);
}

/* Returns how deep it is. The top of each part is ours to make, since the host follows those. */
static int check_place(const TreeEntry *entry, Error *error) {
    const char *path = entry->path, *memory = path_within(path, SNAPSHOT_INTERPRETERS);
    bool is_change =
        path_within(path, CHANGES_OF_PROJECT) || path_within(path, CHANGES_OF_REPOSITORY);
    int depth = 0;
    for (const char *at = path; (at = strchr(at, '/')); at++)
        depth++;
    TreeKind of_memory = depth == 1 ? TREE_FOLDER : TREE_FILE;
    if (memory
            ? depth < 1 || depth > 2 || (entry->kind != of_memory && entry->kind != TREE_UNCHANGED)
            : (!is_change && (!path_within(path, SNAPSHOT_FILES) || entry->kind == TREE_REMOVED ||
                              entry->kind == TREE_NEW_FOLDER)) ||
                  (depth == 0 && entry->kind != TREE_FOLDER))
        return fail(error, EBADMSG, "it has no place in a snapshot");
    return depth > TREE_DEPTH_MAX + 4
               ? fail(error, EFBIG, "folders are nested over %d deep", TREE_DEPTH_MAX)
               : depth;
}

static struct stat status_of(const Writer *writer, const TreeEntry *entry) {
    static const mode_t types[TREE_KINDS] = {[TREE_FOLDER] = S_IFDIR,
                                             [TREE_NEW_FOLDER] = S_IFDIR,
                                             [TREE_SYMLINK] = S_IFLNK,
                                             [TREE_FIFO] = S_IFIFO,
                                             [TREE_REMOVED] = S_IFCHR};
    bool whole = writer->keeps_owners && path_within(entry->path, SNAPSHOT_FILES);
    mode_t mode = path_within(entry->path, SNAPSHOT_INTERPRETERS)
                      ? (entry->kind == TREE_FOLDER ? 0755 : 0644)
                      : entry->mode & (whole ? 07777 : 01777);
    return (struct stat){.st_mode = (types[entry->kind] ?: S_IFREG) | mode,
                         .st_uid = owner_to_store(whole ? entry->uid : 0),
                         .st_gid = owner_to_store(whole ? entry->gid : 0),
                         .st_size = (off_t)entry->size,
                         .st_mtim = entry->modified};
}

static int on_entry(void *arg, const TreeEntry *entry, Error *error);

/* One that has not run since the sandbox started from it. */
static int add_interpreter(Writer *writer, const char *path, Error *error) {
    cleanup_dir DIR *chunks = open_dir_beneath(writer->origin, path);
    if (!chunks)
        return fail(error, ESTALE, "it is not as the sandbox was given it");
    for (const char *name; (name = next_entry(chunks));) {
        cleanup_free char *chunk = path_join(path, name);
        TRY(on_entry(writer, &(TreeEntry){TREE_UNCHANGED, chunk, ""}, error));
    }
    return 0;
}

static int on_entry(void *arg, const TreeEntry *entry, Error *error) {
    Writer *writer = arg;
    cleanup_free char *above = path_dirname(entry->path);
    TRY(close_file(writer, error));
    int depth = check_place(entry, error);
    if (depth <= 0)
        return depth;
    if (depth == 1 && entry->kind == TREE_UNCHANGED &&
        path_within(entry->path, SNAPSHOT_INTERPRETERS))
        return add_interpreter(writer, entry->path, error);
    writer->size += BYTES_PER_ENTRY;
    if (++writer->entries > ENTRIES_MAX)
        return fail(error, EFBIG, "there are over %d files", ENTRIES_MAX);
    cleanup(file_free_p) OpenFile *place = NEW(OpenFile);
    *place = (OpenFile){
        open_folder(writer, above, error), -1, -1, -1, xstrdup(path_basename(entry->path)),
        .status = status_of(writer, entry)};
    TRY(place->parent);
    keep_path(writer, entry->path, S_ISDIR(place->status.st_mode));
    if (S_ISDIR(place->status.st_mode))
        return add_folder(writer, place, entry, error);
    if (entry->kind == TREE_HARD_LINK)
        return add_hard_link(writer, place, entry, error);
    if (!S_ISREG(place->status.st_mode))
        return add_other(writer, place, entry, error);
    writer->file = TAKE(place);
    return entry->kind == TREE_FILE ? add_file(writer, entry, error)
                                    : add_unchanged(writer, entry, error);
}

int writer_start(Writer *writer, TreeSink *sink, Error *error) {
    *sink = (TreeSink){on_entry, on_data, writer};
    writer->kept = json_object();
    writer->unseen = LOOK_EVERY_BYTES;
    cleanup_close int files = open_folder(writer, SNAPSHOT_FILES, error);
    return MIN(files, 0);
}

int writer_finish(Writer *writer, Error *error) {
    cleanup_close int files = open_beneath(writer->dir, SNAPSHOT_FILES, O_PATH | O_DIRECTORY, 0);
    TRY(close_file(writer, error));
    int hidden = stack_hide_the_rest(&writer->lower, writer->kept, files, error);
    TRY(hidden);
    TRY(take_room(writer, (uint64_t)hidden * BYTES_PER_ENTRY, error));
    for (size_t i = writer->folder_count; i-- > 0;) {
        const Folder *folder = &writer->folders[i];
        const struct timespec times[] = {folder->modified, folder->modified};
        cleanup_free char *above = path_dirname(folder->path);
        cleanup_close int parent = open_beneath(writer->dir, above, O_PATH | O_DIRECTORY, 0);
        if (folder->is_in_lower && unlinkat(parent, path_basename(folder->path), AT_REMOVEDIR) == 0)
            writer->stored -= BYTES_PER_ENTRY;
        else if (utimensat(parent, path_basename(folder->path), times, AT_SYMLINK_NOFOLLOW) < 0)
            return fail(error, EIO, "cannot set the time of %.200s", folder->path);
    }
    return 0;
}

void writer_clear(Writer *writer) {
    for (size_t i = 0; i < writer->folder_count; i++)
        free(writer->folders[i].path);
    free(writer->folders);
    json_decref(writer->kept);
    file_free(writer->file);
}
