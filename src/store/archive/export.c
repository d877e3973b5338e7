#include "store/archive/export.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "store/archive/layer.h"
#include "store/archive/manifest.h"
#include "store/files/attributes.h"
#include "store/files/walk.h"

#define OCI "application/vnd.oci.image."
#define NEW_BLOB "blob"

DEFINE_CLEANUP(struct archive_entry, archive_entry_free)

/* A blob is named by its digest, which is known only once it has been written. */
typedef struct BlobWriter {
    int fd;
    Checksum checksum;
    uint64_t size;
} BlobWriter;

static int blob_start(int layout, BlobWriter *blob, Error *error) {
    *blob = (BlobWriter){openat(layout, NEW_BLOB, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)};
    checksum_start(&blob->checksum, NULL);
    return blob->fd < 0 ? fail_errno(error, "cannot make a file") : blob->fd;
}

static la_ssize_t blob_write(struct archive *tar, void *arg, const void *data, size_t size) {
    BlobWriter *blob = arg;
    checksum_add(&blob->checksum, data, size);
    blob->size += size;
    if (write_all(blob->fd, data, size) == 0)
        return (la_ssize_t)size;
    if (tar)
        archive_set_error(tar, errno, "%s", strerror(errno));
    return -1;
}

/* Gives the blob's descriptor, as a manifest lists it. */
static int blob_end(int layout, BlobWriter *blob, const char *type, json_t **out, Error *error) {
    char digest[DIGEST_SIZE];
    checksum_end(&blob->checksum, digest);
    cleanup_free char *path = xasprintf("blobs/sha256/%s", strchr(digest, ':') + 1);
    if (renameat(layout, NEW_BLOB, layout, path) < 0)
        return fail_errno(error, "cannot write %s", path);
    *out = json_pack("{ss ss sI}", "mediaType", type, "digest", digest, "size",
                     (json_int_t)blob->size);
    return 0;
}

static int write_document(int layout, const json_t *document, const char *type, json_t **out,
                          Error *error) {
    BlobWriter blob;
    cleanup_buf Buf text = {0};
    cleanup_close int fd = blob_start(layout, &blob, error);
    TRY(fd);
    json_append(&text, document, 0);
    if (blob_write(NULL, &blob, buf_data(&text), buf_size(&text)) < 0)
        return fail_errno(error, "cannot write a file");
    return blob_end(layout, &blob, type, out, error);
}

static int tar_failure(struct archive *tar, Error *error) {
    return fail(error, EIO, "cannot write the archive: %s",
                archive_error_string(tar) ?: "no reason given");
}

static int write_header(struct archive *tar, struct archive_entry *header, Error *error) {
    return archive_write_header(tar, header) < ARCHIVE_WARN ? tar_failure(tar, error) : 0;
}

static int write_whiteout(struct archive *tar, const char *dir, const char *name, Error *error) {
    cleanup(archive_entry_free_p) struct archive_entry *header = archive_entry_new();
    cleanup_free char *path = path_join(streq(dir, ".") ? "" : dir, name);
    archive_entry_set_pathname(header, path);
    archive_entry_set_mode(header, AE_IFREG);
    archive_entry_set_size(header, 0);
    return write_header(tar, header, error);
}

static int add_xattr(void *header, const char *name, const void *value, size_t size, Error *error) {
    archive_entry_xattr_add_entry(header, name, value, size);
    return 0;
}

static int write_contents(struct archive *tar, int fd, Error *error) {
    char block[64 * KIB];
    ssize_t size;
    while ((size = read(fd, block, sizeof block)) > 0)
        if (archive_write_data(tar, block, (size_t)size) != size)
            return tar_failure(tar, error);
    return size < 0 ? fail_errno(error, "cannot read it") : 0;
}

static int write_file(struct archive *tar, const Entry *entry, Error *error) {
    const struct stat *status = &entry->status;
    bool has_contents = S_ISREG(status->st_mode) && !entry->first_path;
    char target[PATH_MAX] = "";
    cleanup(archive_entry_free_p) struct archive_entry *header = archive_entry_new();
    archive_entry_set_pathname(header, entry->path);
    archive_entry_set_mode(header, status->st_mode);
    archive_entry_set_uid(header, status->st_uid);
    archive_entry_set_gid(header, status->st_gid);
    archive_entry_set_mtime(header, status->st_mtim.tv_sec, 0);
    archive_entry_set_size(header, has_contents ? status->st_size : 0);
    if (entry->first_path)
        archive_entry_set_hardlink(header, entry->first_path);
    if (S_ISLNK(status->st_mode)) {
        if (readlinkat(entry->dir, entry->name, target, sizeof target - 1) < 0)
            return fail_errno(error, "cannot read the link");
        archive_entry_set_symlink(header, target);
    }
    TRY(xattr_each(entry->fd, add_xattr, header, error));
    TRY(write_header(tar, header, error));
    return has_contents ? write_contents(tar, entry->fd, error) : 0;
}

static int write_entry(void *tar, const Entry *entry, Error *error) {
    if (text_after(entry->name, WHITEOUT))
        return fail(error, EINVAL, "in an image's archive, such a name would remove another file");
    if (is_whiteout(&entry->status)) {
        cleanup_free char *dir = path_dirname(entry->path);
        cleanup_free char *name = xasprintf(WHITEOUT "%s", entry->name);
        return write_whiteout(tar, dir, name, error);
    }
    TRY(write_file(tar, entry, error));
    if (S_ISDIR(entry->status.st_mode) && is_opaque(entry->fd))
        return write_whiteout(tar, entry->path, WHITEOUT_OPAQUE, error);
    return 0;
}

static int write_tar(struct archive *tar, int layer, BlobWriter *blob, Error *error) {
    /* Names are bytes, in no encoding. Container engines read attributes in star's form. */
    if (archive_write_set_format_pax_restricted(tar) != ARCHIVE_OK ||
        archive_write_set_options(tar, "hdrcharset=BINARY,xattrheader=SCHILY") != ARCHIVE_OK ||
        archive_write_open(tar, blob, NULL, blob_write, NULL) != ARCHIVE_OK)
        return tar_failure(tar, error);
    TRY(walk_layer(layer, &(Visitor){write_entry, NULL, tar}, error));
    return archive_write_close(tar) == ARCHIVE_OK ? 0 : tar_failure(tar, error);
}

static int write_layer(int layout, int layer, json_t **out, Error *error) {
    BlobWriter blob;
    cleanup_close int fd = blob_start(layout, &blob, error);
    TRY(fd);
    struct archive *tar = archive_write_new();
    if (!tar)
        abort();
    int result = write_tar(tar, layer, &blob, error);
    archive_write_free(tar);
    TRY(result);
    return blob_end(layout, &blob, OCI "layer.v1.tar", out, error);
}

static int write_manifest(const Export *export, int layout, json_t **out, Error *error) {
    cleanup_json json_t *layers = json_array(), *diff_ids = json_array(), *config_blob = NULL;
    for (size_t i = 0; i < export->count; i++) {
        json_t *descriptor;
        TRY(write_layer(layout, export->layers[i], &descriptor, error));
        json_array_append(diff_ids, json_object_get(descriptor, "digest"));
        json_array_append_new(layers, descriptor);
    }
    cleanup_json json_t *config =
        json_pack("{ss ss ss* sO s{ss sO}}", "architecture", ARCHITECTURE, "os", "linux", "created",
                  export->created, "config", export->config, "rootfs", "type", "layers", "diff_ids",
                  diff_ids);
    TRY(write_document(layout, config, OCI "config.v1+json", &config_blob, error));
    cleanup_json json_t *manifest =
        json_pack("{si ss sO sO}", "schemaVersion", 2, "mediaType", OCI "manifest.v1+json",
                  "config", config_blob, "layers", layers);
    return write_document(layout, manifest, OCI "manifest.v1+json", out, error);
}

int export_layout(const Export *export, int layout, Error *error) {
    static const char version[] = "{\"imageLayoutVersion\":\"1.0.0\"}";
    cleanup_json json_t *manifest = NULL;
    cleanup_close int blobs = make_dirs_beneath(layout, "blobs/sha256", 0755);
    if (blobs < 0)
        return fail(error, -blobs, "cannot make a folder: %s", strerror(-blobs));
    TRY(write_manifest(export, layout, &manifest, error));
    json_object_set_new(manifest, "annotations",
                        json_pack("{ss}", "org.opencontainers.image.ref.name", export->tag));
    cleanup_json json_t *index = json_pack("{si s[O]}", "schemaVersion", 2, "manifests", manifest);
    cleanup_buf Buf text = {0};
    json_append(&text, index, 0);
    TRY(write_new_file(layout, "index.json", 0644, buf_data(&text), buf_size(&text), error));
    return write_new_file(layout, "oci-layout", 0644, version, strlen(version), error);
}
