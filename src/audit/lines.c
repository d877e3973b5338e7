#include "audit/lines.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "audit/chain.h"

#define READ_SIZE (256 * KIB)

int audit_lines_open(int dir, const char *name, AuditFile *out, Error *error) {
    struct stat status;
    *out = (AuditFile){name, -1};
    cleanup_close int fd = openat(dir, name, AUDIT_READ_FLAGS);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(error, "cannot read %s", name);
    *out = (AuditFile){name, take_fd(&fd), status.st_size};
    return 0;
}

static int read_block(const AuditFile *file, off_t offset, char *block, size_t size, Error *error) {
    ssize_t got = pread(file->fd, block, size, offset);
    if (got < 0)
        return fail_errno(error, "cannot read %s", file->name);
    return (size_t)got < size ? fail(error, EBADMSG, "%s was cut short", file->name) : 0;
}

static int grow_block(const AuditFile *file, size_t *size, Error *error) {
    *size *= 2;
    if (*size > AUDIT_LINE_MAX)
        return fail(error, EBADMSG, "%s has a line that is too long for a record", file->name);
    return 0;
}

/* In both directions, a line that a block cuts is read again with the next block, which is made
 * larger if that line fills this one. */
int audit_lines_forward(const AuditFile *file, AuditVisit *visit, void *arg, Error *error) {
    cleanup_buf Buf memory = {0};
    uint64_t number = 0;
    size_t wanted = READ_SIZE;
    for (off_t offset = 0; offset < file->size;) {
        size_t size = MIN((uint64_t)(file->size - offset), wanted), used = 0;
        bool is_last = offset + (off_t)size == file->size;
        char *block = buf_reserve(&memory, size);
        TRY(read_block(file, offset, block, size, error));
        while (used < size) {
            const char *newline = memchr(block + used, '\n', size - used);
            if (!newline && !is_last)
                break;
            size_t end = newline ? (size_t)(newline - block) : size;
            int result =
                visit(arg, &(AuditLine){block + used, end - used, offset + (off_t)used}, error);
            number++;
            if (result != 0)
                return result > 0 ? 1 : fail_prefix(error, "%s, line %" PRIu64, file->name, number);
            used = end + 1;
        }
        offset += (off_t)used;
        if (used == 0)
            TRY(grow_block(file, &wanted, error));
    }
    return 0;
}

int audit_lines_backward(const AuditFile *file, AuditVisit *visit, void *arg, Error *error) {
    cleanup_buf Buf memory = {0};
    size_t wanted = READ_SIZE;
    for (off_t end = file->size; end > 0;) {
        size_t size = MIN((uint64_t)end, wanted), left = size;
        off_t offset = end - (off_t)size;
        char *block = buf_reserve(&memory, size);
        TRY(read_block(file, offset, block, size, error));
        while (left > 0) {
            size_t stop = left - (block[left - 1] == '\n');
            const char *newline = memrchr(block, '\n', stop);
            if (!newline && offset > 0)
                break;
            left = newline ? (size_t)(newline - block) + 1 : 0;
            int result =
                visit(arg, &(AuditLine){block + left, stop - left, offset + (off_t)left}, error);
            if (result != 0)
                return result;
        }
        end = offset + (off_t)left;
        if (left == size)
            TRY(grow_block(file, &wanted, error));
    }
    return 0;
}

json_t *audit_line_parse(const AuditLine *line) {
    json_t *record = NULL;
    if (json_parse(line->text, line->size, &record, NULL) == 0 && json_is_object(record))
        return record;
    json_decref(record);
    return NULL;
}

static int take_rotation(void *out, const AuditLine *line, Error *error) {
    AuditHead head;
    if (audit_head_parse(line->text, line->size, &head) && streq(head.type, "rotated"))
        *(json_t **)out = audit_line_parse(line);
    return 1;
}

json_t *audit_read_rotation(int dir, const char *name) {
    AuditFile file;
    Error ignored;
    json_t *record = NULL;
    if (audit_lines_open(dir, name, &file, &ignored) == 0)
        audit_lines_forward(&file, take_rotation, &record, &ignored);
    close_fd(&file.fd);
    return record;
}
