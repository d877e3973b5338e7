#include "builder/copy/job.h"

#include "builder/dockerfile/expand.h"

void copy_job_clear(CopyJob *job) {
    free(job->folder);
    strv_clear(&job->layers);
    free(job->placement.destination);
    free(job->placement.owner);
    free(job->placement.mode);
    strv_clear(&job->source_layers);
    selection_clear(&job->selection);
    strv_clear(&job->dropped);
}

void put_copy_job(Buf *buf, const CopyJob *job) {
    put_string(buf, job->folder);
    put_strv(buf, &job->layers);
    put_string(buf, job->placement.destination);
    put_string(buf, job->placement.owner);
    put_string(buf, job->placement.mode);
    put_u8(buf, job->placement.unpacks);
    put_u8(buf, job->placement.dresses_destination);
    put_u64(buf, job->placement.bytes_max);
    put_u8(buf, job->from_layers);
    put_strv(buf, &job->source_layers);
    put_strv(buf, &job->selection.sources);
    put_strv(buf, &job->selection.exclude);
    put_u8(buf, job->selection.parents);
    put_strv(buf, &job->dropped);
}

void get_copy_job(Reader *reader, CopyJob *job) {
    job->folder = get_string(reader, EXPANDED_BYTES_MAX);
    get_strv(reader, &job->layers);
    job->placement.destination = get_string(reader, EXPANDED_BYTES_MAX);
    job->placement.owner = get_string(reader, EXPANDED_BYTES_MAX);
    job->placement.mode = get_string(reader, EXPANDED_BYTES_MAX);
    job->placement.unpacks = get_u8(reader);
    job->placement.dresses_destination = get_u8(reader);
    job->placement.bytes_max = get_u64(reader);
    job->from_layers = get_u8(reader);
    get_strv(reader, &job->source_layers);
    get_strv(reader, &job->selection.sources);
    get_strv(reader, &job->selection.exclude);
    job->selection.parents = get_u8(reader);
    get_strv(reader, &job->dropped);
}
