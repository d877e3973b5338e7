#include "changes/manifest.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"

#define BYTES_MAX (1024 * MIB)
#define DRAFT "draft"

static uint64_t ns_of(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

Stamp stamp_of(const struct stat *status) {
    return (Stamp){
        status->st_mode,           status->st_uid,         status->st_gid,        status->st_ino,
        (uint64_t)status->st_size, ns_of(status->st_mtim), ns_of(status->st_ctim)};
}

Stamp stamp_at(int dir, const char *name) {
    struct stat status;
    return dir >= 0 && fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? stamp_of(&status)
                                                                             : (Stamp){0};
}

bool stamp_matches(const Stamp *a, const Stamp *b) {
    return (S_ISDIR(a->mode) && S_ISDIR(b->mode)) ||
           (a->mode == b->mode && a->inode == b->inode && a->size == b->size &&
            a->modified_ns == b->modified_ns);
}

void manifest_add_file(Manifest *manifest, const FileChange *change) {
    FileChange *copy = APPEND(manifest->files, manifest->file_count);
    *copy = *change;
    copy->path = xstrdup(change->path);
}

void manifest_add_ref(Manifest *manifest, const RefChange *change) {
    *APPEND(manifest->refs, manifest->ref_count) =
        (RefChange){xstrdup(change->name), xstrdup(change->before), xstrdup(change->after),
                    change->changed_on_host};
}

void manifest_leave_out(Manifest *manifest, const char *name) {
    if (manifest->left_out.count <= LEFT_OUT_MAX)
        strv_add(&manifest->left_out,
                 manifest->left_out.count < LEFT_OUT_MAX ? name : "(and more)");
}

void manifest_clear(Manifest *manifest) {
    for (size_t i = 0; i < manifest->file_count; i++)
        free(manifest->files[i].path);
    for (size_t i = 0; i < manifest->ref_count; i++) {
        free(manifest->refs[i].name);
        free(manifest->refs[i].before);
        free(manifest->refs[i].after);
    }
    free(manifest->files);
    free(manifest->refs);
    buf_clear(&manifest->index);
    strv_clear(&manifest->committed);
    strv_clear(&manifest->left_out);
    *manifest = (Manifest){0};
}

static void put_stamp(Buf *buf, const Stamp *stamp) {
    put_u32(buf, stamp->mode);
    put_u32(buf, stamp->uid);
    put_u32(buf, stamp->gid);
    put_u64(buf, stamp->inode);
    put_u64(buf, stamp->size);
    put_u64(buf, stamp->modified_ns);
    put_u64(buf, stamp->changed_ns);
}

static void get_stamp(Reader *reader, Stamp *stamp) {
    stamp->mode = get_u32(reader);
    stamp->uid = get_u32(reader);
    stamp->gid = get_u32(reader);
    stamp->inode = get_u64(reader);
    stamp->size = get_u64(reader);
    stamp->modified_ns = get_u64(reader);
    stamp->changed_ns = get_u64(reader);
}

void put_manifest(Buf *buf, const Manifest *manifest) {
    put_u32(buf, (uint32_t)manifest->file_count);
    for (const FileChange *at = manifest->files; at < manifest->files + manifest->file_count;
         at++) {
        put_string(buf, at->path);
        put_stamp(buf, &at->before);
        put_stamp(buf, &at->after);
        put_u32(buf, at->ignored);
        put_u8(buf, at->changed_on_host);
        put_u8(buf, at->in_changed_folder);
        put_u8(buf, at->is_done);
    }
    put_u32(buf, (uint32_t)manifest->ref_count);
    for (const RefChange *at = manifest->refs; at < manifest->refs + manifest->ref_count; at++) {
        put_string(buf, at->name);
        put_string(buf, at->before);
        put_string(buf, at->after);
        put_u8(buf, at->changed_on_host);
    }
    put_bytes(buf, buf_data(&manifest->index), buf_size(&manifest->index));
    put_strv(buf, &manifest->left_out);
    put_strv(buf, &manifest->committed);
}

static void get_manifest(Reader *reader, Manifest *manifest) {
    for (uint32_t count = get_u32(reader); count > 0 && !reader->bad; count--) {
        FileChange *change = APPEND(manifest->files, manifest->file_count);
        change->path = get_string(reader, PATH_MAX - 1);
        get_stamp(reader, &change->before);
        get_stamp(reader, &change->after);
        change->ignored = get_u32(reader);
        change->changed_on_host = get_u8(reader);
        change->in_changed_folder = get_u8(reader);
        change->is_done = get_u8(reader);
        reader->bad |=
            path_check_relative(change->path, NULL) < 0 || change->ignored > strlen(change->path);
    }
    for (uint32_t count = get_u32(reader); count > 0 && !reader->bad; count--) {
        RefChange *change = APPEND(manifest->refs, manifest->ref_count);
        change->name = get_string(reader, PATH_MAX);
        change->before = get_string(reader, PATH_MAX);
        change->after = get_string(reader, PATH_MAX);
        change->changed_on_host = get_u8(reader);
    }
    size_t size;
    const void *index = get_bytes(reader, &size);
    buf_add(&manifest->index, index, size);
    get_strv(reader, &manifest->left_out);
    get_strv(reader, &manifest->committed);
}

int manifest_save(int dir, const char *name, const Manifest *manifest, Error *error) {
    cleanup_buf Buf bytes = {0};
    put_manifest(&bytes, manifest);
    unlinkat(dir, DRAFT, 0);
    TRY(write_new_file(dir, DRAFT, 0600, buf_data(&bytes), buf_size(&bytes), error));
    return renameat(dir, DRAFT, dir, name) < 0 ? fail_errno(error, "cannot write the %s", name) : 0;
}

int manifest_load(int dir, const char *name, Manifest *out, Error *error) {
    cleanup_buf Buf bytes = {0};
    int result = read_file(dir, name, BYTES_MAX, &bytes, error);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    Reader reader = reader_of(buf_data(&bytes), buf_size(&bytes));
    get_manifest(&reader, out);
    return reader_done(&reader) ? 1 : fail(error, EBADMSG, "the changes' %s is damaged", name);
}

bool paths_hold(const Strv *paths, const char *path) {
    STRV_FOREACH (folder, paths)
        if (streq(folder, ".") || path_within(path, folder))
            return true;
    return false;
}
