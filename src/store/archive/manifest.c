/* Trust runs down a chain of digests: index, manifest, configuration, layers. Nothing is parsed
 * before its digest has been verified. */
#include "store/archive/manifest.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "store/tree.h"

#define DOCUMENT_MAX (4 * MIB)
#define INDEX_DEPTH_MAX 4

static int parse_digest(const char *text, char out[static DIGEST_SIZE], Error *error) {
    if (!text || !digest_is_valid(text))
        return fail(error, EBADMSG, "\"%.140s\" is not a SHA-256 digest, nor a SHA-512 one",
                    text ?: "");
    memcpy(out, text, strlen(text) + 1);
    return 0;
}

/* Returns -1 with errno set if the file cannot be read. */
static int digest_file(int fd, off_t size, const char *like, char out[static DIGEST_SIZE]) {
    Checksum checksum;
    uint8_t block[64 * KIB];
    checksum_start(&checksum, like);
    ssize_t got = 0;
    for (off_t at = 0; at < size && (got = pread(fd, block, sizeof block, at)) > 0; at += got)
        checksum_add(&checksum, block, (size_t)got);
    checksum_end(&checksum, out);
    return got < 0 ? -1 : 0;
}

int blob_open(int dir, const Blob *blob, uint64_t size_max, Error *error) {
    struct stat status;
    cleanup_close int fd = open_in_root(dir, blob->path, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return fail(error, -fd, "cannot open %.200s: %s", blob->path, strerror(-fd));
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(error, EBADMSG, "%.200s is not a regular file", blob->path);
    if ((uint64_t)status.st_size > size_max)
        return fail(error, EFBIG, "%.200s is larger than the %llu MB allowed", blob->path,
                    (unsigned long long)(size_max / MIB));
    if (!blob->digest[0])
        return take_fd(&fd);

    char actual[DIGEST_SIZE];
    if (digest_file(fd, status.st_size, blob->digest, actual) < 0)
        return fail_errno(error, "cannot read %.200s", blob->path);
    if (!streq(actual, blob->digest))
        return fail(error, EBADMSG, "%.200s does not match its digest: its own is %s", blob->path,
                    actual);
    return take_fd(&fd);
}

static int read_document(int dir, const Blob *blob, json_t **out, Error *error) {
    cleanup_buf Buf text = {0};
    cleanup_close int fd = blob_open(dir, blob, DOCUMENT_MAX, error);
    TRY(fd);
    int result = read_all(fd, DOCUMENT_MAX, &text);
    if (result < 0)
        return fail(error, -result, "cannot read %.200s: %s", blob->path, strerror(-result));
    if (json_parse(buf_data(&text), buf_size(&text), out, error) < 0)
        return fail_prefix(error, "%.200s", blob->path);
    return 0;
}

static int read_named(int dir, const char *name, json_t **out, Error *error) {
    cleanup_free char *path = xstrdup(name);
    return read_document(dir, &(Blob){path}, out, error);
}

static int blob_of_descriptor(const json_t *descriptor, Blob *out, Error *error) {
    TRY(parse_digest(json_text_at(descriptor, "digest"), out->digest, error));
    out->path = xasprintf("blobs/%s", out->digest);
    *strchrnul(out->path, ':') = '/';
    return 0;
}

/* `docker save` gives paths, and names most files after their digests. */
static int blob_of_path(const json_t *path, Blob *out, Error *error) {
    if (!json_c_string(path))
        return fail(error, EBADMSG, "manifest.json has %s for a path", json_type_name(path));
    out->path = xstrdup(json_c_string(path));
    digest_from_name(path_basename(out->path), out->digest);
    return 0;
}

typedef int BlobParser(const json_t *value, Blob *out, Error *error);

static int take_blobs(const json_t *config, const json_t *layers, BlobParser *parse, Manifest *out,
                      Error *error) {
    if (json_array_size(layers) > MANIFEST_LAYERS_MAX)
        return fail(error, EFBIG, "the image has more than %d layers", MANIFEST_LAYERS_MAX);
    for (size_t i = 0; i < json_array_size(layers); i++)
        TRY(parse(json_array_get(layers, i), APPEND(out->layers, out->layer_count), error));
    TRY(parse(config, &out->config, error));
    if (!out->config.digest[0])
        return fail(error, EBADMSG, "%.200s is not named after its digest", out->config.path);
    return 0;
}

static bool is_for_this_machine(const json_t *platform) {
    return streq(json_text_at(platform, "os"), "linux") &&
           streq(json_text_at(platform, "architecture"), ARCHITECTURE);
}

static void add_tags(const json_t *entry, Strv *tags) {
    /* The first is often just "latest", for each of an archive's images. */
    static const char *const keys[] = {"org.opencontainers.image.ref.name",
                                       "io.containerd.image.name"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        const char *tag = json_text_at(json_object_get(entry, "annotations"), keys[i]);
        if (tag[0] && !strv_contains(tags, tag))
            strv_add(tags, tag);
    }
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(entry, "RepoTags"), index, item)
        if (json_c_string(item))
            strv_add(tags, json_c_string(item));
}

/* An image is listed once for each of its tags. */
static bool is_same_image(const json_t *a, const json_t *b) {
    const char *key = json_object_get(a, "Config") ? "Config" : "digest";
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* The one entry of an index, or of manifest.json, that has `tag` and suits this machine. */
static int choose(const json_t *entries, const char *tag, const json_t **out, Error *error) {
    cleanup_strv Strv all = {0};
    size_t index, matches = 0;
    const json_t *entry;
    json_array_foreach (entries, index, entry) {
        cleanup_strv Strv tags = {0};
        const json_t *platform = json_object_get(entry, "platform");
        add_tags(entry, &tags);
        strv_extend(&all, &tags);
        if ((platform && !is_for_this_machine(platform)) || (tag && !strv_contains(&tags, tag)))
            continue;
        if (matches == 0)
            *out = entry;
        matches += matches == 0 || !is_same_image(*out, entry);
    }
    /* Untagged entries are variants of one image, of which the first is the most general. */
    if (matches == 1 || (matches > 1 && (tag || all.count == 0)))
        return 0;
    cleanup_free char *listed = strv_join(&all, ", ");
    if (matches > 1)
        return fail(error, EINVAL, "it holds several images; choose with --tag from %s", listed);
    if (tag)
        return fail(error, ENOENT,
                    "it holds no image for linux/" ARCHITECTURE " tagged %s; its "
                    "tags are: %s",
                    tag, all.count ? listed : "none");
    return fail(error, ENOENT, "it holds no image for linux/" ARCHITECTURE);
}

static int follow_index(int dir, const json_t *index, const char *tag, unsigned depth,
                        Manifest *out, Error *error) {
    const json_t *descriptor = NULL;
    Blob blob = {0};
    if (depth == INDEX_DEPTH_MAX)
        return fail(error, ELOOP, "indexes are nested more than %d deep", INDEX_DEPTH_MAX);
    TRY(choose(json_object_get(index, "manifests"), tag, &descriptor, error));
    TRY(blob_of_descriptor(descriptor, &blob, error));
    cleanup_json json_t *document = NULL;
    int result = read_document(dir, &blob, &document, error);
    free(blob.path);
    TRY(result);
    if (json_object_get(document, "manifests"))
        return follow_index(dir, document, NULL, depth + 1, out, error);
    return take_blobs(json_object_get(document, "config"), json_object_get(document, "layers"),
                      blob_of_descriptor, out, error);
}

static int read_config(int dir, Manifest *out, Error *error) {
    cleanup_json json_t *config = NULL;
    TRY(read_document(dir, &out->config, &config, error));
    if (!is_for_this_machine(config))
        return fail(error, ENOEXEC, "the image is for %.20s/%.20s and this is linux/" ARCHITECTURE,
                    json_text_at(config, "os"), json_text_at(config, "architecture"));
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(json_object_get(config, "rootfs"), "diff_ids"), index,
                        item) {
        char digest[DIGEST_SIZE];
        TRY(parse_digest(json_c_string(item), digest, error));
        strv_add(&out->diff_ids, digest);
    }
    if (out->diff_ids.count != out->layer_count)
        return fail(error, EBADMSG, "the manifest has %zu layers and the configuration has %zu",
                    out->layer_count, out->diff_ids.count);
    json_t *settings = json_object_get(config, "config");
    out->settings = json_is_object(settings) ? json_incref(settings) : json_object();
    return 0;
}

static int identify(int dir, Manifest *out, Error *error) {
    cleanup_close int fd = blob_open(dir, &out->config, DOCUMENT_MAX, error);
    TRY(fd);
    if (digest_file(fd, DOCUMENT_MAX, NULL, out->id) < 0)
        return fail_errno(error, "cannot read %.200s", out->config.path);
    return 0;
}

static bool has_file(int dir, const char *name) {
    cleanup_close int fd = open_in_root(dir, name, O_PATH);
    return fd >= 0;
}

int manifest_read(int dir, const char *tag, Manifest *out, Error *error) {
    cleanup_json json_t *saved = NULL, *index = NULL;
    /* A root filesystem may have a manifest.json of its own, but not beside `repositories`. */
    if (read_named(dir, "manifest.json", &saved, error) < 0 && has_file(dir, "repositories") &&
        has_file(dir, "manifest.json"))
        return -error->code;

    if (json_object_get(json_array_get(saved, 0), "Layers")) {
        const json_t *entry = NULL;
        TRY(choose(saved, tag, &entry, error));
        TRY(take_blobs(json_object_get(entry, "Config"), json_object_get(entry, "Layers"),
                       blob_of_path, out, error));
    } else if (has_file(dir, "oci-layout")) {
        TRY(read_named(dir, "index.json", &index, error));
        TRY(follow_index(dir, index, tag, 0, out, error));
    } else {
        return 0;
    }
    TRY(read_config(dir, out, error));
    TRY(identify(dir, out, error));
    return 1;
}

void manifest_clear(Manifest *manifest) {
    free(manifest->config.path);
    for (size_t i = 0; i < manifest->layer_count; i++)
        free(manifest->layers[i].path);
    free(manifest->layers);
    strv_clear(&manifest->diff_ids);
    json_decref(manifest->settings);
    *manifest = (Manifest){0};
}
