/* STREAM_LIST. The whole list is made at once, so it is done before the next request is begun.
 * Folders are read a level at a time and one by one, so depth costs neither stack nor descriptors.
 * Whatever is left out is told in a NOTE_TRUNCATED. */
#include "base/path.h"
#include "guest/files/draft.h"
#include "guest/files/files.h"

typedef struct FolderListing {
    const FileRequest *request;
    dev_t device;
    Buf entries;
    size_t seen;
    Strv deeper; /* the folders of the next level, relative to the one listed */
    bool full;
    Error gap; /* the first thing left out */
} FolderListing;

static void listing_clear(FolderListing *listing) {
    buf_clear(&listing->entries);
    strv_clear(&listing->deeper);
}

static void leave_out(FolderListing *listing, const char *path, const char *why) {
    if (!listing->gap.code)
        error_set(&listing->gap, E2BIG, "%.200s%s: %s", *path ? path : ".",
                  strlen(path) > 200 ? "..." : "", why);
}

/* What has been removed meanwhile is not missing from the list. */
static void note_failure(FolderListing *listing, const char *path) {
    if (errno != ENOENT)
        leave_out(listing, path, strerror(errno));
}

static void list_entry(FolderListing *listing, int dir, const char *name, const char *path) {
    bool own_files = listing->request->flags & FILE_OWN_FILES;
    cleanup_free char *whole = path_join(listing->request->path, path);
    struct stat status;
    if (strlen(whole) >= PATH_MAX) {
        leave_out(listing, path, "the path is longer than 4095 bytes");
    } else if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        note_failure(listing, path);
    } else if (!own_files || status.st_dev == listing->device) {
        put_entry_of(&listing->entries, dir, name, path, &status, own_files ? NULL : whole);
        if (S_ISDIR(status.st_mode))
            strv_add(&listing->deeper, path);
    }
}

static bool take_room(FolderListing *listing) {
    listing->full = ++listing->seen > LIST_ENTRIES_MAX ||
                    buf_size(&listing->entries) > LIST_BYTES_MAX - 3 * PATH_MAX - FILE_LABELS_MAX;
    if (listing->full)
        error_set(&listing->gap, E2BIG, "a list holds at most %d entries and %d MiB",
                  LIST_ENTRIES_MAX, (int)(LIST_BYTES_MAX / MIB));
    return !listing->full;
}

/* Returns -1 with errno set. A folder that is `too_deep` is only looked at to see if it is empty.
 */
static int list_folder(FolderListing *listing, const char *path, bool too_deep) {
    cleanup_free char *whole = path_join(listing->request->path, path);
    cleanup_close int fd =
        open(whole, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (*path ? O_NOFOLLOW : 0));
    cleanup_dir DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        return -1;
    take_fd(&fd);
    for (struct dirent *entry; (errno = 0, entry = readdir(dir));) {
        if (streq(entry->d_name, ".") || streq(entry->d_name, "..") || draft_kind(entry->d_name))
            continue;
        if (too_deep)
            leave_out(listing, path, "it holds more, beneath the depth that was asked for");
        if (too_deep || !take_room(listing))
            return 0;
        cleanup_free char *entry_path = path_join(path, entry->d_name);
        list_entry(listing, dirfd(dir), entry->d_name, entry_path);
    }
    if (errno)
        note_failure(listing, path);
    return 0;
}

static void list_next_level(FolderListing *listing, bool too_deep) {
    cleanup_strv Strv level = listing->deeper;
    listing->deeper = (Strv){0};
    STRV_FOREACH (path, &level)
        if (!listing->full && list_folder(listing, path, too_deep) < 0)
            note_failure(listing, path);
}

int list_serve(Stream *stream, Reader *reader, Error *error) {
    cleanup_request FileRequest request = {0};
    TRY(parse_file_request(reader, &request, error));
    struct stat status;
    if (stat(request.path, &status) < 0)
        return fail_errno(error, "%s", request.path);

    cleanup(listing_clear) FolderListing listing = {.request = &request, .device = status.st_dev};
    if (list_folder(&listing, "", false) < 0)
        return fail_errno(error, "cannot list %s", request.path);
    for (uint32_t depth = 1; depth < request.depth && listing.deeper.count > 0; depth++)
        list_next_level(&listing, false);
    if (request.depth >= LIST_DEPTH_WHOLE && !(request.flags & FILE_EXACT_DEPTH))
        list_next_level(&listing, true);
    send_entry(stream, request.path, &status);
    if (listing.gap.code) {
        cleanup_buf Buf note = {0};
        put_string(&note, listing.gap.message);
        stream_note(stream, NOTE_TRUNCATED, &note);
    }
    stream_write(stream, LANE_CONTENTS, buf_data(&listing.entries), buf_size(&listing.entries));
    stream_close(stream, NULL);
    return 0;
}
