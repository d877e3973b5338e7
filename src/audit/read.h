/* The files of the state folder's audit log, as they were when the reader was opened. Writers are
 * held up only while that is noted. */
#pragma once

#include "audit/kept.h"
#include "audit/lines.h"

typedef struct AuditPart {
    char *name;
    const KeptFile *kept; /* NULL for a file of the chain */
    AuditFile file;       /* its descriptor is -1 unless it was opened under the lock */
} AuditPart;

/* Ready when zeroed, with `dir` at -1. */
typedef struct AuditReader {
    int dir;
    Kept kept;
    AuditPart *parts; /* the kept files, then the chain; each oldest first */
    size_t count;
    /* For a server, whose descriptors are its clients': only the newest file is held open, and
     * reading one that retention has removed meanwhile is -ENOENT. */
    bool is_lazy;
} AuditReader;

int audit_reader_open(AuditReader *reader, Error *error);
void audit_reader_clear(AuditReader *reader);

/* As audit_lines_forward() or audit_lines_backward(), for one part. */
int audit_reader_walk(AuditReader *reader, size_t part, bool backward, AuditVisit *visit, void *arg,
                      Error *error);
/* Reads a line again that a walk of `part` gave. `*out` is NULL if it is no record. */
int audit_reader_fetch(AuditReader *reader, size_t part, off_t offset, size_t size, json_t **out,
                       Error *error);
