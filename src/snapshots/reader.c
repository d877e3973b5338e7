#include "snapshots/reader.h"

#include "base/alloc.h"
#include "base/path.h"
#include "snapshots/owners.h"
#include "store/files/attributes.h"
#include "store/files/walk.h"

#define READ_SIZE (256 * KIB)

typedef struct Reading {
    const TreeSource *source;
    const TreeSink *sink;
} Reading;

int read_contents(int fd, uint64_t end, const TreeSink *sink, Error *error) {
    cleanup_free char *piece = xcalloc(1, TREE_DATA_MAX);
    for (uint64_t offset = 0;;) {
        int size = tree_read_data(fd, &offset, end, piece);
        if (size <= 0)
            return size < 0 ? fail(error, -size, "cannot read it: %s", strerror(-size)) : 0;
        TRY(sink->data(sink->arg, offset, piece, (size_t)size, error));
        offset += (uint64_t)size;
    }
}

static bool is_skipped(const TreeSource *source, const char *path) {
    cleanup_free char *absolute = path_join("/", path), *top = path_join("/", source->to);
    STRV_FOREACH (skipped, source->skipped ?: &(const Strv){0})
        if (path_within(absolute, skipped) && !path_within(top, skipped))
            return true;
    return false;
}

/* What is put in place of a folder on the way to a mount would remove the host's files in that. */
static int check_replaceable(const TreeSource *source, const char *path, Error *error) {
    cleanup_free char *absolute = path_join("/", path);
    STRV_FOREACH (skipped, source->skipped ?: &(const Strv){0})
        if (path_within(skipped, absolute))
            return fail(error, ENOTDIR, "it is in the way of the mount at %.200s", skipped);
    return 0;
}

/* TREE_KINDS for what is not carried. */
static TreeKind kind_of(const TreeSource *source, const Entry *entry) {
    mode_t mode = entry->status.st_mode;
    if (is_whiteout(&entry->status))
        return TREE_REMOVED;
    if (S_ISDIR(mode))
        return source->is_changes && is_opaque(entry->fd) ? TREE_NEW_FOLDER : TREE_FOLDER;
    if (S_ISREG(mode))
        return entry->first_path ? TREE_HARD_LINK : TREE_FILE;
    return S_ISLNK(mode) ? TREE_SYMLINK : S_ISFIFO(mode) ? TREE_FIFO : TREE_KINDS;
}

static int visit(void *arg, const Entry *found, Error *error) {
    const Reading *reading = arg;
    const struct stat *status = &found->status;
    char link[PATH_MAX] = "";
    cleanup_buf Buf xattrs = {0};
    cleanup_free char *path = path_join(reading->source->to, found->path);
    cleanup_free char *first = path_join(reading->source->to, found->first_path ?: "");
    TreeKind kind = kind_of(reading->source, found);
    if (kind == TREE_KINDS || is_skipped(reading->source, path))
        return 0;
    TRY(kind == TREE_FOLDER ? 0 : check_replaceable(reading->source, path, error));
    if (kind == TREE_HARD_LINK && is_skipped(reading->source, first))
        kind = TREE_FILE;
    if (kind == TREE_SYMLINK && readlinkat(found->dir, found->name, link, sizeof link - 1) < 0)
        return fail_errno(error, "cannot read the link");
    if (found->fd >= 0)
        TRY(tree_get_xattrs(found->fd, &xattrs, error));
    TreeEntry entry = {kind,
                       path,
                       kind == TREE_HARD_LINK ? first : link,
                       status->st_mode & 07777,
                       owner_from_store(status->st_uid),
                       owner_from_store(status->st_gid),
                       kind == TREE_FILE ? (uint64_t)status->st_size : 0,
                       status->st_mtim,
                       reader_of(buf_data(&xattrs), buf_size(&xattrs))};
    TRY(reading->sink->entry(reading->sink->arg, &entry, error));
    return kind == TREE_FILE ? read_contents(found->fd, entry.size, reading->sink, error) : 0;
}

int read_folders(const TreeSource *source, const TreeSink *sink, Error *error) {
    Visitor visitor = {visit, NULL, &(Reading){source, sink}};
    return source->is_changes ? walk_layer(source->layers[0], &visitor, error)
                              : walk_merged(source->layers, source->count, &visitor, error);
}

int read_record(RecordReader *reader, TreeRecord *type, Reader *payload, Error *error) {
    Buf *input = &reader->input;
    int size;
    if (reader->hash)
        SHA256Update(reader->hash, (const uint8_t *)buf_data(input), reader->used);
    buf_drain(input, reader->used);
    reader->used = 0;
    while ((size = tree_peek(input, type, payload, error)) == 0) {
        ssize_t got =
            TEMP_FAILURE_RETRY(read(reader->fd, buf_reserve(input, READ_SIZE), READ_SIZE));
        if (got < 0)
            return fail_errno(error, "cannot read it");
        buf_commit(input, (size_t)got);
        if (got == 0)
            return buf_size(input) ? fail(error, EBADMSG, "it is cut short") : 0;
    }
    TRY(size);
    reader->used = (size_t)size;
    return 1;
}
