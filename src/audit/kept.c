#include "audit/kept.h"

#include <inttypes.h>
#include <stdio.h>

#include "audit/lines.h"
#include "base/alloc.h"

void kept_clear(Kept *kept) {
    free(kept->files);
    *kept = (Kept){0};
}

static uint64_t count_at(const json_t *object, const char *key) {
    return (uint64_t)MAX(json_integer_value(json_object_get(object, key)), 0);
}

static bool load_from(int dir, const char *name, Kept *out) {
    cleanup_json json_t *record = audit_read_rotation(dir, name);
    const json_t *kept = json_object_get(record, "kept"), *files = json_object_get(kept, "files");
    out->through = count_at(kept, "through");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *entry = json_array_get(files, i);
        KeptFile *file = APPEND(out->files, out->count);
        snprintf(file->who, sizeof file->who, "%s", json_text_at(entry, "who"));
        snprintf(file->digest, sizeof file->digest, "%s", json_text_at(entry, "digest"));
        file->first_seq = count_at(entry, "first_seq");
        file->bytes = count_at(entry, "bytes");
        file->since = count_at(entry, "since");
        file->until = count_at(entry, "until");
    }
    return kept;
}

/* A crash, or an older hutch, may have begun the latest files without the list. */
void kept_load(int dir, const Strv *rotated, Kept *out) {
    bool found = load_from(dir, AUDIT_FILE, out);
    for (size_t i = rotated->count; !found && i > 0; i--)
        found = load_from(dir, rotated->items[i - 1], out);
}

json_t *kept_to_json(const Kept *kept) {
    json_t *files = json_array();
    for (size_t i = 0; i < kept->count; i++) {
        const KeptFile *file = &kept->files[i];
        json_array_append_new(
            files, json_pack("{so sI sI sI sI so}", "who", json_from_text(file->who), "first_seq",
                             (json_int_t)file->first_seq, "bytes", (json_int_t)file->bytes, "since",
                             (json_int_t)file->since, "until", (json_int_t)file->until, "digest",
                             json_from_text(file->digest)));
    }
    return json_pack("{sI so}", "through", (json_int_t)kept->through, "files", files);
}

char *kept_file_name(const KeptFile *file) {
    return xasprintf("audit.kept-%018" PRIu64 ".jsonl", file->first_seq);
}

void kept_file_add(KeptFile *file, size_t size, const AuditLink *link) {
    char both[2 * SHA256_HEX_SIZE];
    int length = snprintf(both, sizeof both, "%s%s", file->digest, link->hash);
    sha256_hex(both, (size_t)length, file->digest);
    file->bytes += size + 1;
}
