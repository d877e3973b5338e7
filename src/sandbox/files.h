/* File operations inside a sandbox. hutch-init does them, so the host never opens a path that the
 * code controls. */
#pragma once

#include "sandbox/sandbox.h"

typedef struct FileJob FileJob;

typedef struct FileOutcome {
    const Error *error; /* NULL for success */
    const Entry *entry; /* on success, but not for REMOVE and perhaps not for LIST */
    /* For LIST: sorted by path; each path is relative, normalised and free of "..". */
    const Entry *entries;
    size_t entry_count;
    const char *truncated; /* the sandbox's word on why the list is not whole, or NULL */
} FileOutcome;

/* All but `done` may be NULL. Any of them may cancel the job, but for `done`, which ends it. */
typedef struct FileHandler {
    /* READ: first the entry, then no more than entry->size bytes; fewer is an error. */
    void (*opened)(void *arg, const Entry *entry);
    void (*data)(void *arg, const void *data, size_t size);
    /* WRITE: stream_room() is no longer 0. */
    void (*writable)(void *arg);
    void (*done)(void *arg, const FileOutcome *outcome);
} FileHandler;

/* `kind` is STREAM_READ to STREAM_REMOVE, or STREAM_LINK. NULL, with `error` set, if it cannot
 * begin. */
FileJob *file_job_start(Sandbox *sandbox, StreamKind kind, const FileRequest *request,
                        const FileHandler *handler, void *arg, Error *error);
/* For stream_write() and stream_eof() on LANE_CONTENTS, and stream_pause(). */
Stream *file_job_stream(FileJob *job);
/* No callback follows. A file being written is left as it was. NULL is accepted. */
void file_job_cancel(FileJob *job);

/* Nobody waits for the outcome of these. Each is done before any later request is begun. */
void file_send_mkdir(Sandbox *sandbox, const char *path, const char *user);
void file_send_remove(Sandbox *sandbox, const char *path);
