#include "builder/copy/unpack.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/alloc.h"
#include "base/path.h"
#include "store/archive/contents.h"

typedef struct Input {
    const Item *item;
    off_t done;
    char block[64 * KIB];
} Input;

DEFINE_CLEANUP(struct archive, archive_read_free)

static la_ssize_t read_block(struct archive *archive, void *arg, const void **block) {
    Input *input = arg;
    Error error;
    ssize_t size = item_read(input->item, input->done, input->block, sizeof input->block, &error);
    if (size < 0) {
        archive_set_error(archive, error.code, "%s", error.message);
        return ARCHIVE_FATAL;
    }
    input->done += size;
    *block = input->block;
    return size;
}

static int fail_archive(struct archive *archive, Error *error) {
    return fail(error, EINVAL, "cannot unpack it: %s",
                archive_error_string(archive) ?: "it is damaged");
}

typedef struct Member {
    struct archive *archive;
    int64_t size;
} Member;

static int write_member(const void *arg, int to, Error *error) {
    const Member *member = arg;
    return contents_write(member->archive, member->size, to, error);
}

/* Makes a member's name relative. */
static int clean_name(const char *name, char **out, Error *error) {
    *out = name ? path_normalize(name + strspn(name, "/")) : NULL;
    if (!*out || path_has_segment(*out, ".."))
        return fail(error, EINVAL, "the archive's member \"%.200s\" leads out of it", name ?: "");
    return 0;
}

static int place_member(Placer *placer, struct archive *archive, struct archive_entry *entry,
                        Error *error) {
    cleanup_free char *path = NULL, *first = NULL;
    TRY(clean_name(archive_entry_pathname(entry), &path, error));
    Item item = {path, .status = *archive_entry_stat(entry), .fd = -1};
    mode_t *mode = &item.status.st_mode;
    if (archive_entry_hardlink(entry)) {
        TRY(clean_name(archive_entry_hardlink(entry), &first, error));
        *mode = S_IFREG;
    }
    item.link = first ?: (S_ISLNK(*mode) ? archive_entry_symlink(entry) : NULL) ?: "";
    if (!S_ISREG(*mode) && !S_ISDIR(*mode) && !S_ISLNK(*mode) && !S_ISFIFO(*mode))
        return 0;
    if (placer_add_written(placer, &item, write_member, &(Member){archive, item.status.st_size},
                           error) < 0)
        return fail_prefix(error, "%.200s", path);
    return 0;
}

int unpack_item(Placer *placer, const Item *item, Error *error) {
    cleanup_free Input *input = NEW(Input);
    cleanup(archive_read_free_p) struct archive *archive = archive_read_new();
    struct archive_entry *entry = NULL;
    input->item = item;
    archive_read_support_format_tar(archive);
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    /* A file of zeros reads as an archive with no members, and is not taken for one. */
    int result = archive_read_open(archive, input, NULL, read_block, NULL);
    if (result == ARCHIVE_OK)
        result = archive_read_next_header(archive, &entry);
    if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
        return 0;
    for (; result == ARCHIVE_OK || result == ARCHIVE_WARN;
         result = archive_read_next_header(archive, &entry))
        TRY(place_member(placer, archive, entry, error));
    return result == ARCHIVE_EOF ? 1 : fail_archive(archive, error);
}
