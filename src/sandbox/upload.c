#include "sandbox/upload.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "sandbox/files.h"
#include "wire/places.h"

#define AT_ONCE 8

typedef struct Slot {
    Upload *upload;
    const InputFile *file;
    FileJob *job;
    int fd;
    size_t sent;
    bool ended;
} Slot;

struct Upload {
    Sandbox *sandbox;
    const InputFile *files;
    size_t count, begun, finished;
    Slot slots[AT_ONCE];
    const char *user;
    const UploadHandler *handler;
    void *arg;
};

static void stop(Upload *upload) {
    for (Slot *slot = upload->slots; slot < upload->slots + AT_ONCE; slot++) {
        file_job_cancel(TAKE(slot->job));
        close_fd(&slot->fd);
    }
}

static void finish(Upload *upload, const Error *error) {
    stop(upload);
    upload->handler->done(upload->arg, error);
}

static int send_more(Slot *slot, Error *error) {
    static char chunk[MUX_DATA_MAX];
    const Buf *contents = &slot->file->contents;
    Stream *stream = file_job_stream(slot->job);
    for (size_t room; !slot->ended && (room = MIN(stream_room(stream), sizeof chunk)) > 0;) {
        ssize_t size = slot->fd >= 0 ? read(slot->fd, chunk, room)
                                     : (ssize_t)MIN(room, buf_size(contents) - slot->sent);
        if (size < 0)
            return fail_errno(error, "cannot read %s", slot->file->source);
        stream_write(stream, LANE_CONTENTS, slot->fd >= 0 ? chunk : buf_data(contents) + slot->sent,
                     (size_t)size);
        slot->upload->handler->progress(slot->upload->arg, 0, (size_t)size);
        slot->sent += (size_t)size;
        slot->ended = size == 0;
        if (slot->ended)
            stream_eof(stream, LANE_CONTENTS);
    }
    return 0;
}

static int open_source(Slot *slot, Error *error) {
    const char *source = slot->file->source;
    struct stat status;
    slot->fd = open_without_links(source, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (slot->fd < 0)
        return fail(error, -slot->fd, "cannot read %s: %s", source, strerror(-slot->fd));
    if (fstat(slot->fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(error, EINVAL, "%s is not a regular file", source);
    return 0;
}

static void on_writable(void *arg);
static void on_done(void *arg, const FileOutcome *outcome);

static int begin_next(Upload *upload, Slot *slot, Error *error) {
    static const FileHandler handler = {.writable = on_writable, .done = on_done};
    const InputFile *file = &upload->files[upload->begun++];
    StreamKind kind = S_ISDIR(file->mode)   ? STREAM_MKDIR
                      : S_ISLNK(file->mode) ? STREAM_LINK
                                            : STREAM_WRITE;
    *slot = (Slot){.upload = upload, .file = file, .fd = -1, .ended = kind != STREAM_WRITE};
    if (file->source)
        TRY(open_source(slot, error));
    cleanup_free char *path = path_join(SANDBOX_WORKSPACE, file->path);
    FileRequest request = {
        .path = path,
        .destination = kind == STREAM_LINK ? buf_data(&file->contents) : NULL,
        .user = upload->user,
        .mode = file->mode & 0777,
        .flags = FILE_MAY_EXIST,
    };
    slot->job = file_job_start(upload->sandbox, kind, &request, &handler, slot, error);
    return slot->job ? send_more(slot, error) : error_negative(-error->code);
}

static void on_writable(void *arg) {
    Slot *slot = arg;
    Error error;
    if (send_more(slot, &error) < 0)
        finish(slot->upload, &error);
}

static void on_done(void *arg, const FileOutcome *outcome) {
    Slot *slot = arg;
    Upload *upload = slot->upload;
    Error error;
    slot->job = NULL;
    close_fd(&slot->fd);
    upload->handler->progress(upload->arg, 1, 0);
    if (outcome->error)
        finish(upload, outcome->error);
    else if (++upload->finished == upload->count)
        finish(upload, NULL);
    else if (upload->begun < upload->count && begin_next(upload, slot, &error) < 0)
        finish(upload, &error);
}

Upload *upload_start(Sandbox *sandbox, const InputFile *files, size_t count, const char *user,
                     const UploadHandler *handler, void *arg, Error *error) {
    Upload *upload = NEW(Upload);
    *upload = (Upload){sandbox, files, count, .user = user, .handler = handler, .arg = arg};
    for (size_t i = 0; i < AT_ONCE; i++)
        upload->slots[i].fd = -1;
    for (size_t i = 0; i < MIN(count, AT_ONCE); i++)
        if (begin_next(upload, &upload->slots[i], error) < 0) {
            upload_free(upload);
            return NULL;
        }
    return upload;
}

void upload_free(Upload *upload) {
    if (upload)
        stop(upload);
    free(upload);
}
