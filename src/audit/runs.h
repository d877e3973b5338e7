/* The runs of the audit log, for a server's clients. These take time in proportion to the log, so
 * they belong on a worker, and give up when its task is cancelled. */
#pragma once

#include "audit/search.h"

#define RUN_WORDS_MAX 8
#define RUN_UNFINISHED "unfinished"
#define RUN_REQUESTS_MAX 1000

/* A member that is NULL, zero or empty lets every run pass. */
typedef struct RunFilter {
    char *who, *sandbox, *language;
    char *status; /* RUN_UNFINISHED for a run that has no `end` */
    bool has_denials;
    Strv words;      /* each must be in its id, code, command, arguments or a denial's target */
    uint64_t before; /* it began before the record with this `seq` */
    uint64_t after;  /* it began or ended after that one */
} RunFilter;

void run_filter_clear(RunFilter *filter);

typedef struct RunPage {
    json_t *rows;    /* the caller's list, which is added to */
    uint64_t next;   /* the `before` of the next page, or 0 if there is none */
    uint64_t latest; /* the log's last `seq`, which is the `after` of what happens next */
} RunPage;

/* Up to `limit` runs, the latest to begin first. */
int audit_list_runs(const RunFilter *filter, size_t limit, AuditRowMaker *make_row, RunPage *page,
                    Error *error);

/* The records of one run. */
typedef struct RunRecords {
    json_t *start;
    json_t *output, *end;   /* or NULL */
    json_t *requests;       /* the latest `network` records of its sandbox meanwhile, in order */
    uint64_t request_count; /* of which `requests` has up to RUN_REQUESTS_MAX */
} RunRecords;

/* -ENOENT also for a run that is not `who`'s, unless that is NULL. */
int audit_read_run(const char *id, const char *who, RunRecords *out, Error *error);
void run_records_clear(RunRecords *records);

/* A number that changes when the log at `path` does. It costs one stat(). */
uint64_t audit_change_mark(const char *path);
