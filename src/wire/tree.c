#include "wire/tree.h"

#include <sys/xattr.h>
#include <time.h>

#include "base/path.h"
#include "base/text.h"

#define HEADER_SIZE 5
#define FILE_SIZE_MAX ((uint64_t)1 << 42)

void tree_put_record(Buf *out, TreeRecord type, const void *payload, size_t size) {
    put_u8(out, type);
    put_bytes(out, payload, size);
}

void tree_put_entry(Buf *out, const TreeEntry *entry) {
    cleanup_buf Buf payload = {0};
    put_u8(&payload, entry->kind);
    put_string(&payload, entry->path);
    put_string(&payload, entry->link);
    put_u32(&payload, entry->mode & 07777);
    put_u32(&payload, entry->uid);
    put_u32(&payload, entry->gid);
    put_u64(&payload, entry->size);
    put_u64(&payload, (uint64_t)entry->modified.tv_sec);
    put_u32(&payload, (uint32_t)entry->modified.tv_nsec);
    buf_add(&payload, entry->xattrs.next ?: (const uint8_t *)"", entry->xattrs.left);
    tree_put_record(out, TREE_ENTRY, buf_data(&payload), buf_size(&payload));
}

void tree_put_data(Buf *out, uint64_t offset, const void *data, size_t size) {
    put_u8(out, TREE_DATA);
    put_u32(out, (uint32_t)(sizeof offset + size));
    put_u64(out, offset);
    buf_add(out, data, size);
}

int tree_peek(const Buf *input, TreeRecord *type, Reader *payload, Error *error) {
    Reader reader = reader_of(buf_data(input), buf_size(input));
    *type = get_u8(&reader);
    uint32_t size = get_u32(&reader);
    if (size > TREE_RECORD_MAX)
        return fail(error, EBADMSG, "a record claims %u bytes", size);
    *payload = reader_of(get_raw(&reader, size), size);
    return reader.bad ? 0 : (int)(HEADER_SIZE + size);
}

static bool is_plain_path(const char *path) {
    cleanup_free char *normal = path_normalize(path);
    return path_check_relative(path, NULL) == 0 && streq(normal, path) && !streq(path, ".");
}

static int deliver_entry(Reader payload, const TreeSink *sink, Error *error) {
    TreeKind kind = get_u8(&payload);
    cleanup_free char *path = get_string(&payload, PATH_MAX - 1);
    cleanup_free char *link = get_string(&payload, PATH_MAX - 1);
    TreeEntry entry = {kind, path, link, get_u32(&payload) & 07777};
    entry.uid = get_u32(&payload);
    entry.gid = get_u32(&payload);
    entry.size = get_u64(&payload);
    entry.modified.tv_sec = (time_t)get_u64(&payload);
    entry.modified.tv_nsec = get_u32(&payload) % 1000000000;
    entry.xattrs = payload;
    if (payload.bad || kind >= TREE_KINDS || payload.left > TREE_XATTRS_MAX ||
        entry.size > FILE_SIZE_MAX || !is_plain_path(path) ||
        (kind == TREE_HARD_LINK && !is_plain_path(link)))
        return fail(error, EBADMSG, "the entry \"%.200s\" is malformed", path);
    return sink->entry(sink->arg, &entry, error) < 0 ? fail_prefix(error, "%.200s", path) : 0;
}

int tree_deliver(TreeRecord type, Reader payload, const TreeSink *sink, Error *error) {
    if (type == TREE_ENTRY)
        return deliver_entry(payload, sink, error);
    uint64_t offset = get_u64(&payload);
    if (type != TREE_DATA || payload.bad || payload.left == 0 || payload.left > TREE_DATA_MAX ||
        offset > FILE_SIZE_MAX)
        return fail(error, EBADMSG, "a record is malformed");
    return sink->data(sink->arg, offset, payload.next, payload.left, error);
}

static bool is_carried(const char *name) {
    return text_after(name, "user.") && !text_after(name, "user.overlay.");
}

int tree_get_xattrs(int fd, Buf *out, Error *error) {
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    /* Asking for the size first spares the kernel an allocation for each file. */
    ssize_t size = flistxattr(fd, NULL, 0) > 0 ? flistxattr(fd, names, sizeof names) : 0;
    for (const char *name = names; name < names + MAX(size, 0); name += strlen(name) + 1) {
        if (!is_carried(name))
            continue;
        ssize_t got = fgetxattr(fd, name, value, sizeof value);
        if (got < 0)
            return fail_errno(error, "cannot read its attribute %s", name);
        put_string(out, name);
        put_bytes(out, value, (size_t)got);
        if (buf_size(out) > TREE_XATTRS_MAX)
            return fail(error, EFBIG, "its attributes are over 64 KiB");
    }
    return 0;
}

int tree_set_xattrs(int fd, Reader xattrs, Error *error) {
    while (xattrs.left > 0) {
        size_t size;
        cleanup_free char *name = get_string(&xattrs, XATTR_NAME_MAX);
        const void *value = get_bytes(&xattrs, &size);
        if (xattrs.bad || !is_carried(name))
            return fail(error, EBADMSG, "its attributes are malformed");
        if (fsetxattr(fd, name, value, size, 0) < 0)
            return fail_errno(error, "cannot set its attribute %s", name);
    }
    return 0;
}

int tree_read_data(int fd, uint64_t *offset, uint64_t end, char out[static TREE_DATA_MAX]) {
    off_t start = *offset < end ? lseek(fd, (off_t)*offset, SEEK_DATA) : (off_t)end;
    /* An older gVisor cannot tell where the holes are. */
    if (start < 0 && errno == EINVAL)
        start = (off_t)*offset;
    if (start < 0 || (uint64_t)start >= end)
        return start >= 0 || errno == ENXIO ? 0 : -errno;
    *offset = (uint64_t)start;
    ssize_t got = pread(fd, out, MIN(end - *offset, TREE_DATA_MAX), start);
    return got < 0 ? -errno : (int)got;
}
