#include "server/e2b/entry.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "server/core/json_field.h"
#include "wire/places.h"

int e2b_read_path_from(const char *home, const json_t *message, const char *key, char **path,
                       Error *error) {
    const char *given = "";
    TRY(json_field_string(message, key, &given, error));
    if (strlen(given) >= PATH_MAX)
        return fail(error, ENAMETOOLONG, "the path is longer than %d bytes", PATH_MAX - 1);
    *path = e2b_path_from(home, given);
    return 0;
}

int e2b_read_path(const json_t *message, const char *key, char **path, Error *error) {
    return e2b_read_path_from(SANDBOX_HOME, message, key, path, error);
}

json_t *e2b_labels_to_json(const Entry *entry) {
    json_t *labels = entry->labels.count ? json_object() : NULL;
    STRV_FOREACH (label, &entry->labels) {
        size_t size = strcspn(label, "=");
        if (label[size])
            json_object_setn_new(labels, label, size, json_from_text(label + size + 1));
    }
    return labels;
}

static json_t *account_to_json(uint32_t id) {
    if (id == SANDBOX_UID || id == 0)
        return json_string(id ? SANDBOX_USER : "root");
    return json_sprintf("%u", id);
}

/* As ls shows them, but for a link, which Go marks with a capital. */
static json_t *permissions_to_json(uint32_t mode) {
    char text[] = "-rwxrwxrwx";
    if (S_ISDIR(mode) || S_ISLNK(mode))
        text[0] = S_ISDIR(mode) ? 'd' : 'L';
    for (unsigned i = 1; text[i]; i++)
        if (!(mode & (01000U >> i)))
            text[i] = '-';
    return json_string(text);
}

static const char *type_name(uint32_t mode) {
    if (S_ISDIR(mode))
        return "FILE_TYPE_DIRECTORY";
    if (S_ISLNK(mode))
        return "FILE_TYPE_SYMLINK";
    return S_ISREG(mode) ? "FILE_TYPE_FILE" : "FILE_TYPE_UNSPECIFIED";
}

/* Whole, as E2B gives it. */
static json_t *target_to_json(const char *link_path, const char *target) {
    cleanup_free char *dir = path_dirname(link_path);
    cleanup_free char *joined = path_join(dir, target);
    cleanup_free char *whole = path_normalize(joined);
    return json_from_text(whole);
}

json_t *e2b_entry_to_json(const Entry *entry, const char *dir) {
    cleanup_free char *joined = path_join(dir, entry->path);
    cleanup_free char *path = path_normalize(joined);
    char modified[TIMESTAMP_SIZE];
    bool is_link = S_ISLNK(entry->mode);
    bool has_target = is_link && (S_ISREG(entry->target_mode) || S_ISDIR(entry->target_mode));
    uint32_t typed = has_target ? entry->target_mode : entry->mode;
    return json_pack(
        "{so so ss sI si so so so ss sb so* so*}", "name", json_from_text(path_basename(path)),
        "path", json_from_text(path), "type", type_name(typed), "size", (json_int_t)entry->size,
        "mode", (int)(entry->mode & 0777), "permissions", permissions_to_json(entry->mode), "owner",
        account_to_json(entry->uid), "group", account_to_json(entry->gid), "modifiedTime",
        timestamp_format((double)entry->modified_ns / 1e9, modified), "isSymlink", is_link,
        "symlinkTarget", is_link ? target_to_json(path, entry->link) : NULL, "metadata",
        e2b_labels_to_json(entry));
}
