/* Files are opened under the lock, so they can be read even if retention removes them meanwhile.
 * If there are more than this process may open, the newest, which retention would reach last, are
 * opened when their turn comes. */
#include "audit/read.h"

#include <sys/file.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/dirs.h"

#define SPARE_DESCRIPTORS 32

static size_t descriptors_to_spend(void) {
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur - MIN(files.rlim_cur, SPARE_DESCRIPTORS);
}

static int open_part(int dir, const AuditPart *part, AuditFile *out, Error *error) {
    TRY(audit_lines_open(dir, part->name, out, error));
    if (part->kept)
        out->size = (off_t)MIN((uint64_t)out->size, part->kept->bytes);
    return 0;
}

/* Takes `name`. One that does not open fails when it is read. */
static void add_part(AuditReader *reader, char *name, const KeptFile *kept, size_t open_max) {
    AuditPart *part = APPEND(reader->parts, reader->count);
    Error ignored;
    *part = (AuditPart){name, kept, {.fd = -1}};
    if (reader->count <= open_max)
        open_part(reader->dir, part, &part->file, &ignored);
}

static int add_parts(AuditReader *reader, Error *error) {
    cleanup_strv Strv rotated = {0};
    size_t open_max = reader->is_lazy ? 0 : descriptors_to_spend();
    TRY(audit_list_rotated(reader->dir, &rotated, error));
    kept_load(reader->dir, &rotated, &reader->kept);
    /* An older hutch named no owner in an `end` record, which must still follow its `start`. */
    for (int unowned = 0; unowned < 2; unowned++)
        for (size_t i = 0; i < reader->kept.count; i++) {
            const KeptFile *file = &reader->kept.files[i];
            if ((file->who[0] == '\0') == unowned)
                add_part(reader, kept_file_name(file), file, open_max);
        }
    STRV_FOREACH (name, &rotated)
        add_part(reader, xstrdup(name), NULL, open_max);
    if (faccessat(reader->dir, AUDIT_FILE, F_OK, 0) == 0 || errno != ENOENT)
        add_part(reader, xstrdup(AUDIT_FILE), NULL, SIZE_MAX);
    return 0;
}

int audit_reader_open(AuditReader *reader, Error *error) {
    cleanup_free char *path = NULL;
    TRY(state_dir(&path, error));
    reader->dir = open(path, O_DIRECTORY | AUDIT_READ_FLAGS);
    if (reader->dir < 0)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot open %s", path);
    /* A copy of a log may come without its lock file. */
    cleanup_close int lock = openat(reader->dir, AUDIT_LOCK_FILE, AUDIT_READ_FLAGS);
    int result = audit_lock(reader->dir, lock, LOCK_SH, true, error);
    if (result == 0) {
        result = add_parts(reader, error);
        audit_unlock(reader->dir, lock);
    }
    return result < 0 ? fail_prefix(error, "the audit log in %s", path) : 0;
}

void audit_reader_clear(AuditReader *reader) {
    for (size_t i = 0; i < reader->count; i++) {
        close_fd(&reader->parts[i].file.fd);
        free(reader->parts[i].name);
    }
    free(reader->parts);
    kept_clear(&reader->kept);
    close_fd(&reader->dir);
}

/* `*own` is set if the file had to be opened. */
static int get_file(AuditReader *reader, size_t part, AuditFile *out, int *own, Error *error) {
    *out = reader->parts[part].file;
    if (out->fd >= 0)
        return 0;
    TRY(open_part(reader->dir, &reader->parts[part], out, error));
    *own = out->fd;
    return 0;
}

int audit_reader_walk(AuditReader *reader, size_t part, bool backward, AuditVisit *visit, void *arg,
                      Error *error) {
    AuditFile file;
    cleanup_close int own = -1;
    TRY(get_file(reader, part, &file, &own, error));
    return (backward ? audit_lines_backward : audit_lines_forward)(&file, visit, arg, error);
}

int audit_reader_fetch(AuditReader *reader, size_t part, off_t offset, size_t size, json_t **out,
                       Error *error) {
    AuditFile file;
    cleanup_close int own = -1;
    TRY(get_file(reader, part, &file, &own, error));
    cleanup_free char *text = xcalloc(size + 1, 1);
    ssize_t got = pread(file.fd, text, size, offset);
    if (got < 0)
        return fail_errno(error, "cannot read %s", file.name);
    *out = audit_line_parse(&(AuditLine){text, (size_t)got, offset});
    return 0;
}
