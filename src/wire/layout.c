#include "wire/layout.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"

void layout_add_file(Layout *layout, const char *path, uint32_t mode, const void *data,
                     size_t size) {
    LayoutFile *file = NULL;
    for (size_t i = 0; i < layout->file_count && !file; i++)
        if (streq(layout->files[i].path, path))
            file = &layout->files[i];
    if (!file) {
        file = APPEND(layout->files, layout->file_count);
        file->path = xstrdup(path);
    }
    file->mode = mode;
    buf_clear(&file->contents);
    buf_add(&file->contents, data, size);
}

void layout_add_text(Layout *layout, const char *path, const char *text) {
    layout_add_file(layout, path, S_IFREG | 0644, text, strlen(text));
}

void layout_add_link(Layout *layout, const char *path, const char *target) {
    layout_add_file(layout, path, S_IFLNK | 0777, target, strlen(target));
}

void layout_add_mount(Layout *layout, const char *source, const char *target, unsigned flags) {
    size_t at = 0;
    for (const char *rest; at < layout->mount_count; at++)
        if ((rest = path_within(layout->mounts[at].target, target)) && rest[0])
            break;
    LayoutMount *last = APPEND(layout->mounts, layout->mount_count), *slot = &layout->mounts[at];
    memmove(slot + 1, slot, (size_t)(last - slot) * sizeof *slot);
    *slot = (LayoutMount){xstrdup(source), xstrdup(target), flags};
}

void layout_copy(Layout *to, const Layout *from, const char *prefix) {
    for (size_t i = 0; i < from->file_count; i++) {
        const LayoutFile *file = &from->files[i];
        cleanup_free char *path = xasprintf("%s%s", prefix, file->path);
        layout_add_file(to, path, file->mode, buf_data(&file->contents), buf_size(&file->contents));
    }
    for (size_t i = 0; i < from->mount_count; i++) {
        cleanup_free char *target = xasprintf("%s%s", prefix, from->mounts[i].target);
        layout_add_mount(to, from->mounts[i].source, target, from->mounts[i].flags);
    }
    strv_extend(&to->hide, &from->hide);
    to->scratch_bytes = from->scratch_bytes;
    to->disk_bytes = from->disk_bytes;
    to->scratch_exec = from->scratch_exec;
    to->changes = xstrdup(from->changes);
    to->reviews_changes = from->reviews_changes;
    strv_extend(&to->snapshot, &from->snapshot);
    to->writable_root = from->writable_root;
    strv_extend(&to->layers, &from->layers);
    to->ids = from->ids;
}

void layout_clear(Layout *layout) {
    for (size_t i = 0; i < layout->file_count; i++) {
        free(layout->files[i].path);
        buf_clear(&layout->files[i].contents);
    }
    for (size_t i = 0; i < layout->mount_count; i++) {
        free(layout->mounts[i].source);
        free(layout->mounts[i].target);
    }
    free(layout->files);
    free(layout->mounts);
    free(layout->changes);
    strv_clear(&layout->snapshot);
    strv_clear(&layout->hide);
    strv_clear(&layout->layers);
    *layout = (Layout){0};
}

static void put_writable_root(Buf *buf, const Layout *layout) {
    put_strv(buf, &layout->layers);
    put_u8(buf, layout->nested);
    put_u8(buf, layout->ids.source);
    put_u32(buf, layout->ids.root_uid);
    put_u32(buf, layout->ids.next_uid);
    put_u32(buf, layout->ids.root_gid);
    put_u32(buf, layout->ids.next_gid);
}

static void get_writable_root(Reader *reader, Layout *layout) {
    get_strv(reader, &layout->layers);
    layout->nested = get_u8(reader);
    layout->ids.source = get_u8(reader);
    layout->ids.root_uid = get_u32(reader);
    layout->ids.next_uid = get_u32(reader);
    layout->ids.root_gid = get_u32(reader);
    layout->ids.next_gid = get_u32(reader);
}

void put_layout(Buf *buf, const Layout *layout) {
    put_u32(buf, (uint32_t)layout->file_count);
    for (size_t i = 0; i < layout->file_count; i++) {
        const LayoutFile *file = &layout->files[i];
        put_string(buf, file->path);
        put_u32(buf, file->mode);
        put_bytes(buf, buf_data(&file->contents), buf_size(&file->contents));
    }
    put_u32(buf, (uint32_t)layout->mount_count);
    for (size_t i = 0; i < layout->mount_count; i++) {
        put_string(buf, layout->mounts[i].source);
        put_string(buf, layout->mounts[i].target);
        put_u16(buf, (uint16_t)layout->mounts[i].flags);
    }
    put_strv(buf, &layout->hide);
    put_u64(buf, layout->scratch_bytes);
    put_u64(buf, layout->disk_bytes);
    put_u8(buf, layout->scratch_exec);
    put_string(buf, layout->changes);
    put_u8(buf, layout->reviews_changes);
    put_strv(buf, &layout->snapshot);
    put_u8(buf, layout->writable_root);
    if (layout->writable_root)
        put_writable_root(buf, layout);
}

static char *get_absolute_path(Reader *reader) {
    char *path = get_string(reader, PATH_MAX - 1);
    reader->bad |= path[0] != '/';
    return path;
}

void get_layout(Reader *reader, Layout *layout) {
    for (uint32_t count = get_u32(reader); count > 0 && !reader->bad; count--) {
        LayoutFile *file = APPEND(layout->files, layout->file_count);
        file->path = get_absolute_path(reader);
        file->mode = get_u32(reader);
        size_t size;
        const void *contents = get_bytes(reader, &size);
        buf_add(&file->contents, contents, size);
    }
    for (uint32_t count = get_u32(reader); count > 0 && !reader->bad; count--) {
        LayoutMount *mount = APPEND(layout->mounts, layout->mount_count);
        mount->source = get_absolute_path(reader);
        mount->target = get_absolute_path(reader);
        mount->flags = get_u16(reader);
    }
    get_strv(reader, &layout->hide);
    layout->scratch_bytes = get_u64(reader);
    layout->disk_bytes = get_u64(reader);
    layout->scratch_exec = get_u8(reader);
    cleanup_free char *changes = get_string(reader, PATH_MAX - 1);
    layout->changes = changes[0] ? TAKE(changes) : NULL;
    layout->reviews_changes = get_u8(reader);
    get_strv(reader, &layout->snapshot);
    layout->writable_root = get_u8(reader);
    if (layout->writable_root)
        get_writable_root(reader, layout);
}
