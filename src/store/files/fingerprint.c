#include "store/files/fingerprint.h"

#include <limits.h>

#include "store/files/attributes.h"

/* With its length, so that no two lists of fields give the same bytes. */
static void add_field(Checksum *checksum, const void *data, size_t size) {
    checksum_add(checksum, &(uint64_t){size}, sizeof(uint64_t));
    checksum_add(checksum, data, size);
}

static int add_xattr(void *checksum, const char *name, const void *value, size_t size,
                     Error *error) {
    add_field(checksum, name, strlen(name));
    add_field(checksum, value, size);
    return 0;
}

int fingerprint_attributes(Checksum *checksum, const Entry *entry, Error *error) {
    const struct stat *s = &entry->status;
    bool timed = !S_ISDIR(s->st_mode) && !is_whiteout(s);
    int64_t facts[] = {s->st_mode,
                       s->st_uid,
                       s->st_gid,
                       timed ? s->st_mtim.tv_sec : 0,
                       timed ? s->st_mtim.tv_nsec : 0,
                       S_ISDIR(s->st_mode) ? is_opaque(entry->fd) : s->st_size};
    add_field(checksum, facts, sizeof facts);
    TRY(xattr_each(entry->fd, add_xattr, checksum, error));
    add_field(checksum, "", 0);
    return 0;
}

static int add_entry(void *checksum, const Entry *entry, Error *error) {
    char block[64 * KIB];
    const char *first = entry->first_path ? entry->first_path : "";
    ssize_t size = 0;
    add_field(checksum, entry->path, strlen(entry->path));
    add_field(checksum, first, strlen(first));
    TRY(fingerprint_attributes(checksum, entry, error));
    if (S_ISLNK(entry->status.st_mode) &&
        (size = readlinkat(entry->dir, entry->name, block, PATH_MAX)) >= 0)
        add_field(checksum, block, (size_t)size);
    if (S_ISREG(entry->status.st_mode) && !entry->first_path)
        while ((size = read(entry->fd, block, sizeof block)) > 0)
            checksum_add(checksum, block, (size_t)size);
    return size < 0 ? fail_errno(error, "cannot read it") : 0;
}

int fingerprint_layer(Checksum *checksum, int layer, Error *error) {
    return walk_layer(layer, &(Visitor){add_entry, NULL, checksum}, error);
}
