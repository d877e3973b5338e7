/* The audit log's writer. Any number of processes append to one file, each under audit.lock. Having
 * taken the lock, a writer catches up with what others did: they may have appended, rotated the
 * file, or died in the middle of a line. No byte is ever rewritten. A torn line stays where it is,
 * and a "recovered" record vouches for it; a "rotated" record says which files retention removed.
 */
#include "audit/writer.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "audit/record.h"
#include "audit/retention.h"
#include "base/alloc.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"

#define OPEN_FLAGS (O_CLOEXEC | O_NOCTTY | O_NONBLOCK)
#define ROOM_MIN (128 * KIB)

struct AuditWriter {
    const AuditSettings *settings;
    char *dir_path;
    int dir, lock, file;
    bool lock_is_stuck, unsynced;
    struct stat seen; /* `file` as this process left it */
    AuditLink last;   /* its last record then */
};

static int write_text(AuditWriter *writer, const char *text, size_t size, Error *error) {
    int result = write_all(writer->file, text, size);
    if (result < 0) {
        /* Part of it may be there: catch up next time. */
        writer->seen.st_size = -1;
        return fail(error, -result, "%s", strerror(-result));
    }
    writer->seen.st_size += (off_t)size;
    writer->unsynced = writer->settings->sync;
    return 0;
}

static int write_record(AuditWriter *writer, AuditDraft *draft, Error *error) {
    AuditLink link = writer->last;
    audit_draft_link(draft, &link);
    int result = write_text(writer, buf_data(&draft->text), buf_size(&draft->text), error);
    buf_clear(&draft->text);
    if (result == 0)
        writer->last = link;
    return result;
}

/* Takes `fields`. */
static int write_own(AuditWriter *writer, const char *type, json_t *fields, Error *error) {
    AuditDraft draft = {0};
    audit_record_format_own(type, fields, &draft);
    json_decref(fields);
    return write_record(writer, &draft, error);
}

static int sync_file(AuditWriter *writer, Error *error) {
    if (writer->unsynced && writer->file >= 0 && fdatasync(writer->file) < 0)
        return fail_errno(error, "cannot sync it");
    writer->unsynced = false;
    return 0;
}

/* Whether the file ends with a whole record. */
static bool read_last_link(int fd, off_t size, AuditLink *out) {
    char tail[AUDIT_LINK_MAX];
    off_t wanted = MIN(size, AUDIT_LINK_MAX);
    return wanted > 0 && pread(fd, tail, (size_t)wanted, size - wanted) == wanted &&
           tail[wanted - 1] == '\n' && audit_link_parse(tail, (size_t)wanted - 1, out);
}

static int continue_from_rotated(AuditWriter *writer, Error *error) {
    cleanup_strv Strv names = {0};
    TRY(audit_list_rotated(writer->dir, &names, error));
    writer->last = audit_link_origin();
    if (names.count == 0)
        return 0;
    const char *name = names.items[names.count - 1];
    cleanup_close int fd = openat(writer->dir, name, O_RDONLY | OPEN_FLAGS);
    if (fd < 0)
        return fail_errno(error, "cannot read %s", name);
    if (!read_last_link(fd, lseek(fd, 0, SEEK_END), &writer->last))
        return fail(error, EBADMSG, "%s does not end with a record; move it elsewhere to go on",
                    name);
    return 0;
}

/* The offset just past the last whole record and its newline, or 0. */
static size_t find_last_record(const char *data, size_t size, AuditLink *link) {
    for (size_t end = size; end > 0;) {
        const char *newline = memrchr(data, '\n', end);
        size_t start = newline ? (size_t)(newline - data) + 1 : 0;
        if (audit_link_parse(data + start, end - start, link))
            return MIN(end + 1, size);
        end = newline ? start - 1 : 0;
    }
    return 0;
}

static int recover_torn_end(AuditWriter *writer, Error *error) {
    size_t size = (size_t)writer->seen.st_size;
    char *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, writer->file, 0);
    if (data == MAP_FAILED)
        return fail_errno(error, "cannot read its end");
    size_t good = find_last_record(data, size, &writer->last);
    bool ended = data[size - 1] == '\n';
    size_t torn = good < size ? size - good - ended : 0;
    char hash[SHA256_HEX_SIZE];
    sha256_hex(data + good, torn, hash);
    munmap(data, size);

    if (good == 0)
        TRY(continue_from_rotated(writer, error));
    if (!ended)
        TRY(write_text(writer, "\n", 1, error));
    /* If only the newline was missing, nothing is torn. */
    if (good == size)
        return 0;
    return write_own(writer, "recovered",
                     json_pack("{sI ss}", "torn_bytes", (json_int_t)torn, "torn_sha256", hash),
                     error);
}

static int open_file(AuditWriter *writer, Error *error) {
    close_fd(&writer->file);
    cleanup_close int fd =
        openat(writer->dir, AUDIT_FILE, O_RDWR | O_APPEND | O_CREAT | OPEN_FLAGS, 0600);
    if (fd < 0 || fstat(fd, &writer->seen) < 0)
        return fail(error, errno, "%s", strerror(errno));
    if (!S_ISREG(writer->seen.st_mode))
        return fail(error, EINVAL, "it is not a regular file");
    if (writer->settings->sync && writer->seen.st_size == 0 && fsync(writer->dir) < 0)
        return fail_errno(error, "cannot sync its folder");
    writer->file = take_fd(&fd);
    return 0;
}

static int catch_up(AuditWriter *writer, Error *error) {
    struct stat now;
    bool same_file = writer->file >= 0 && fstatat(writer->dir, AUDIT_FILE, &now, 0) == 0 &&
                     now.st_dev == writer->seen.st_dev && now.st_ino == writer->seen.st_ino;
    if (same_file && now.st_size == writer->seen.st_size)
        return 0;
    if (same_file)
        writer->seen = now;
    else
        TRY(open_file(writer, error));

    int result = 0;
    if (writer->seen.st_size == 0)
        result = continue_from_rotated(writer, error);
    else if (!read_last_link(writer->file, writer->seen.st_size, &writer->last))
        result = recover_torn_end(writer, error);
    if (result < 0)
        close_fd(&writer->file);
    return result;
}

static int rotate(AuditWriter *writer, Error *error) {
    cleanup_free char *name = audit_rotated_name(writer->last.seq);
    cleanup_strv Strv rotated = {0}, doomed = {0};
    TRY(sync_file(writer, error));
    TRY(audit_list_rotated(writer->dir, &rotated, error));
    if (strv_contains(&rotated, name))
        return fail(error, EEXIST, "cannot rotate it, since %s exists", name);
    if (renameat(writer->dir, AUDIT_FILE, writer->dir, name) < 0)
        return fail_errno(error, "cannot rotate it");
    strv_add(&rotated, name);
    TRY(open_file(writer, error));
    TRY(write_own(writer, "rotated", audit_retain(writer->dir, writer->settings, &rotated, &doomed),
                  error));
    /* After a power cut, files must not be gone without the record that says so. */
    writer->unsynced |= doomed.count > 0;
    TRY(sync_file(writer, error));
    /* A rotated file that cannot be removed is tried again at the next rotation. */
    for (size_t i = 0; i < doomed.count; i++)
        if (unlinkat(writer->dir, doomed.items[i], 0) < 0 && errno != ENOENT)
            break;
    return 0;
}

static bool is_at(int fd, int dir, const char *path) {
    struct stat opened, named;
    return fd >= 0 && fstat(fd, &opened) == 0 && fstatat(dir, path, &named, 0) == 0 &&
           opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

/* Opens the folder and the lock, again if they have been removed or replaced. */
static int open_folder(AuditWriter *writer, Error *error) {
    if (!is_at(writer->dir, AT_FDCWD, writer->dir_path)) {
        close_fd(&writer->file);
        close_fd(&writer->dir);
        TRY(make_dirs(writer->dir_path, 0700, error));
        writer->dir = open(writer->dir_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (writer->dir < 0)
            return fail_errno(error, "cannot open its folder");
    }
    if (is_at(writer->lock, writer->dir, AUDIT_LOCK_FILE))
        return 0;
    close_fd(&writer->lock);
    writer->lock = openat(writer->dir, AUDIT_LOCK_FILE, O_RDWR | O_CREAT | OPEN_FLAGS, 0600);
    return writer->lock < 0 ? fail_errno(error, "cannot open " AUDIT_LOCK_FILE) : 0;
}

static int refuse(const AuditWriter *writer, Error *error) {
    return fail_prefix(error, "cannot write the audit log %s/" AUDIT_FILE, writer->dir_path);
}

static bool is_full(const AuditWriter *writer) {
    return (uint64_t)writer->seen.st_size >= writer->settings->rotate_bytes;
}

int audit_writer_begin(AuditWriter *writer, bool may_wait, Error *error) {
    if (!may_wait && writer->settings->sync)
        return AUDIT_WOULD_WAIT;
    if (open_folder(writer, error) < 0)
        return refuse(writer, error);
    /* A holder that is stuck is waited for once, and not by every run. */
    bool patient = may_wait && !writer->lock_is_stuck;
    int result = audit_lock(writer->dir, writer->lock, LOCK_EX, patient, error);
    if (result == -ETIMEDOUT && !may_wait && !writer->lock_is_stuck)
        return AUDIT_WOULD_WAIT;
    writer->lock_is_stuck = result < 0;
    if (result < 0)
        return refuse(writer, error);
    result = catch_up(writer, error);
    if (result == 0 && (may_wait || !is_full(writer)))
        return 0;
    audit_unlock(writer->dir, writer->lock);
    return result < 0 ? refuse(writer, error) : AUDIT_WOULD_WAIT;
}

int audit_writer_add(AuditWriter *writer, AuditDraft *draft, bool may_wait, Error *error) {
    bool failed_before = writer->file < 0 || writer->seen.st_size < 0;
    if ((failed_before && catch_up(writer, error) < 0) ||
        (may_wait && is_full(writer) && rotate(writer, error) < 0) ||
        write_record(writer, draft, error) < 0)
        return refuse(writer, error);
    return 0;
}

int audit_writer_end(AuditWriter *writer, Error *error) {
    audit_unlock(writer->dir, writer->lock);
    return sync_file(writer, error) < 0 ? refuse(writer, error) : 0;
}

int audit_writer_check_room(const AuditWriter *writer, Error *error) {
    struct statvfs disk;
    if (statvfs(writer->dir_path, &disk) < 0 || disk.f_blocks == 0 ||
        (geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize >= ROOM_MIN)
        return 0;
    error_set(error, ENOSPC, "%s", strerror(ENOSPC));
    return refuse(writer, error);
}

DEFINE_CLEANUP(AuditWriter, audit_writer_close)

int audit_writer_open(const AuditSettings *settings, AuditWriter **out, Error *error) {
    cleanup(audit_writer_close_p) AuditWriter *writer = NEW(AuditWriter);
    *writer = (AuditWriter){.settings = settings, .dir = -1, .lock = -1, .file = -1};
    TRY(state_dir(&writer->dir_path, error));
    if (open_folder(writer, error) < 0 || open_file(writer, error) < 0)
        return refuse(writer, error);
    /* Where the chain stands is read under the lock, before the first record. */
    writer->seen.st_size = -1;
    *out = TAKE(writer);
    return 0;
}

void audit_writer_close(AuditWriter *writer) {
    if (!writer)
        return;
    close_fd(&writer->file);
    close_fd(&writer->lock);
    close_fd(&writer->dir);
    free(writer->dir_path);
    free(writer);
}
