/* The lines of one file of the audit log, in either direction. */
#pragma once

#include <fcntl.h>

#include "base/json.h"

#define AUDIT_READ_FLAGS (O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)
#define AUDIT_LINE_MAX (512 * MIB)

typedef struct AuditFile {
    const char *name;
    int fd;
    off_t size; /* what lies beyond is not read */
} AuditFile;

typedef struct AuditLine {
    const char *text; /* without its newline */
    size_t size;
    off_t offset;
} AuditLine;

/* Returns 0 to go on, 1 to stop, or a failure. */
typedef int AuditVisit(void *arg, const AuditLine *line, Error *error);

/* The caller closes `out->fd`, which is -1 after a failure. `name` is not copied. */
int audit_lines_open(int dir, const char *name, AuditFile *out, Error *error);
/* These return 1 if `visit` stopped them. */
int audit_lines_forward(const AuditFile *file, AuditVisit *visit, void *arg, Error *error);
int audit_lines_backward(const AuditFile *file, AuditVisit *visit, void *arg, Error *error);

/* NULL unless the line is a JSON object. */
json_t *audit_line_parse(const AuditLine *line);
/* The `rotated` record that the file begins with, or NULL. */
json_t *audit_read_rotation(int dir, const char *name);
