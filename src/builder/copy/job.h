/* What a build asks of hutch-copy, the program that writes a step's files. It reads a job on its
 * standard input, and answers with a JSON object: "error", or "destination" and "lost_owners". */
#pragma once

#include "base/buf.h"
#include "builder/copy/place.h"
#include "builder/copy/select.h"

/* In the job's folder. */
#define JOB_SPOOL "spool"
#define JOB_STORAGE "storage" /* root's; gets the overlay's upper folder */

typedef struct CopyJob {
    char *folder; /* a draft of the store's */
    Strv layers;  /* paths, lowest first */
    Placement placement;
    /* With `from_layers`, the selection is of `source_layers`. The spool's items follow it. */
    bool from_layers;
    Strv source_layers;
    Selection selection;
    /* If there are any, the job only removes these paths from the upper folder. */
    Strv dropped;
} CopyJob;

void copy_job_clear(CopyJob *job);
void put_copy_job(Buf *buf, const CopyJob *job);
void get_copy_job(Reader *reader, CopyJob *job);
