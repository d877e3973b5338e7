/* STREAM_LOAD: makes the files of a snapshot, before any code runs. They are the code's own work,
 * and are made with its rights. */
#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "guest/files/files.h"
#include "wire/tree.h"

/* A folder gets its mode and time last, or its contents could not be made. */
typedef struct Folder {
    char *path;
    mode_t mode;
    struct timespec modified;
} Folder;

typedef struct Loader {
    Stream *stream;
    Buf input;
    int file; /* being written, or -1 */
    struct timespec modified;
    Folder *folders;
    size_t folder_count;
} Loader;

static void set_time(const char *path, struct timespec time) {
    utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW);
}

static void close_file(Loader *loader) {
    if (loader->file >= 0)
        futimens(loader->file, (struct timespec[]){loader->modified, loader->modified});
    close_fd(&loader->file);
}

static void loader_free(Loader *loader) {
    close_file(loader);
    for (size_t i = loader->folder_count; i-- > 0;) {
        Folder *folder = &loader->folders[i];
        set_time(folder->path, folder->modified);
        chmod(folder->path, folder->mode);
        free(folder->path);
    }
    free(loader->folders);
    buf_clear(&loader->input);
    free(loader);
}

static int make_room(const char *path, const TreeEntry *entry, Error *error) {
    struct stat status;
    if (lstat(path, &status) < 0 || (S_ISDIR(status.st_mode) && entry->kind == TREE_FOLDER))
        return 0;
    int result = remove_tree(AT_FDCWD, path);
    return result < 0 ? fail(error, -result, "cannot replace it: %s", strerror(-result)) : 0;
}

static int make_folder(Loader *loader, const char *path, const TreeEntry *entry, Error *error) {
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return fail_errno(error, "cannot make it");
    *APPEND(loader->folders, loader->folder_count) =
        (Folder){xstrdup(path), entry->mode & 01777, entry->modified};
    cleanup_close int fd = entry->xattrs.left ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return tree_set_xattrs(fd, entry->xattrs, error);
}

static int make_file(Loader *loader, const char *path, const TreeEntry *entry, Error *error) {
    loader->modified = entry->modified;
    loader->file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (loader->file < 0 || ftruncate(loader->file, (off_t)entry->size) < 0)
        return fail_errno(error, "cannot make it");
    TRY(tree_set_xattrs(loader->file, entry->xattrs, error));
    return fchmod(loader->file, entry->mode & 0777) < 0 ? fail_errno(error, "cannot set its mode")
                                                        : 0;
}

static int make_other(const char *path, const TreeEntry *entry, Error *error) {
    cleanup_free char *first = path_join("/", entry->link);
    if ((entry->kind == TREE_SYMLINK     ? symlink(entry->link, path)
         : entry->kind == TREE_HARD_LINK ? link(first, path)
                                         : mkfifo(path, entry->mode & 0777)) < 0)
        return fail_errno(error, "cannot make it");
    set_time(path, entry->modified);
    return 0;
}

static int on_entry(void *arg, const TreeEntry *entry, Error *error) {
    Loader *loader = arg;
    cleanup_free char *path = path_join("/", entry->path);
    close_file(loader);
    TRY(make_room(path, entry, error));
    if (entry->kind == TREE_REMOVED)
        return 0;
    if (entry->kind == TREE_FOLDER || entry->kind == TREE_NEW_FOLDER)
        TRY(make_folder(loader, path, entry, error));
    else
        TRY(entry->kind == TREE_FILE ? make_file(loader, path, entry, error)
                                     : make_other(path, entry, error));
    if (geteuid() == 0 && (entry->uid || entry->gid) && lchown(path, entry->uid, entry->gid) < 0)
        return fail_errno(error, "cannot set its owner");
    return 0;
}

static int on_contents(void *arg, uint64_t offset, const void *data, size_t size, Error *error) {
    const Loader *loader = arg;
    int result = lseek(loader->file, (off_t)offset, SEEK_SET) < 0
                     ? -errno
                     : write_all(loader->file, data, size);
    return result < 0 ? fail(error, -result, "cannot write a file: %s", strerror(-result)) : 0;
}

static int take_records(Loader *loader, Error *error) {
    TreeRecord type;
    Reader payload;
    for (int size; (size = tree_peek(&loader->input, &type, &payload, error)) != 0;) {
        TRY(size);
        TRY(tree_deliver(type, payload, &(TreeSink){on_entry, on_contents, loader}, error));
        buf_drain(&loader->input, (size_t)size);
    }
    return 0;
}

static void end_loading(Loader *loader, const Error *why) {
    stream_close(loader->stream, why);
    loader_free(loader);
}

static void on_data(void *arg, unsigned lane, const void *data, size_t size) {
    Loader *loader = arg;
    Error error;
    buf_add(&loader->input, data, size);
    if (take_records(loader, &error) < 0)
        end_loading(loader, &error);
}

static void on_eof(void *arg, unsigned lane) {
    end_loading(arg, NULL);
}

static void on_closed(void *arg, const Error *why) {
    loader_free(arg);
}

int load_serve(Stream *stream, Reader *request, Error *error) {
    static const StreamHandler handler = {on_data, on_eof, .closed = on_closed};
    Loader *loader = NEW(Loader);
    *loader = (Loader){stream, .file = -1};
    stream_attach(stream, &handler, loader);
    return 0;
}
