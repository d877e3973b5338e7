/* Copies files into a sandbox, several at a time and in constant memory. */
#pragma once

#include "sandbox/sandbox.h"

/* A file to put in the workspace. */
typedef struct InputFile {
    char *path;    /* relative to the workspace */
    uint32_t mode; /* as stat gives it, or 0 for a plain file. A link's target is in `contents` */
    char *source;  /* a regular file on the host, read as it is sent; or NULL for `contents` */
    Buf contents;
} InputFile;

typedef struct Upload Upload;

typedef struct UploadHandler {
    void (*progress)(void *arg, unsigned files, size_t bytes);
    /* `error` is NULL when all are in. The upload is still the caller's to free. */
    void (*done)(void *arg, const Error *error);
} UploadHandler;

/* A relative path is in the workspace. `files`, of which there is at least one, and their owner
 * `user`, which may be NULL, must outlive the upload. NULL, with `error` set, if it cannot begin.
 */
Upload *upload_start(Sandbox *sandbox, const InputFile *files, size_t count, const char *user,
                     const UploadHandler *handler, void *arg, Error *error);
/* At any point. NULL is accepted. */
void upload_free(Upload *upload);
