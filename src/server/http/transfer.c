#include "server/http/transfer.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/loop/timer.h"

/* Longer than a client may stall, so that this only ever blames the guest. */
#define PATIENCE_FACTOR 2

typedef struct Transfer {
    Call *call;
    Box *box;
    StreamKind kind;
    TransferDone *done;
    FileJob *job; /* NULL once it has ended */
    Pace pace;
    struct event *stall;
} Transfer;

Pace transfer_pace(const Call *call) {
    return (Pace){PATIENCE_FACTOR * MAX(call->service->config->client_timeout_s, 30) * 1000};
}

static void note_progress(Transfer *transfer, size_t bytes) {
    pace_credit(&transfer->pace, bytes);
    timer_set(transfer->stall, pace_wait(&transfer->pace, true));
}

/* The time that has passed was the client's, which has a deadline of its own. */
static void forgive_guest(Transfer *transfer) {
    pace_restart(&transfer->pace);
    note_progress(transfer, 0);
}

void transfer_tell_mode(Call *call, const Entry *entry) {
    char mode[4];
    snprintf(mode, sizeof mode, "%03o", entry->mode & 0777);
    http_add(&call->reply, "Hutch-Mode", mode);
}

static void on_opened(void *arg, const Entry *entry) {
    Transfer *transfer = arg;
    transfer_tell_mode(transfer->call, entry);
    call_begin(transfer->call, 200, "application/octet-stream", MIN(entry->size, INT64_MAX));
    if (streq(transfer->call->head.method, "HEAD"))
        call_end(transfer->call);
}

static void on_data(void *arg, const void *data, size_t size) {
    Transfer *transfer = arg;
    note_progress(transfer, size);
    call_send(transfer->call, data, size);
    if (!call_has_room(transfer->call))
        stream_pause(file_job_stream(transfer->job), true);
}

static void on_guest_writable(void *arg) {
    Transfer *transfer = arg;
    call_pause(transfer->call, false);
}

static void on_over(void *arg) {
    Transfer *transfer = arg;
    file_job_cancel(transfer->job);
    event_free(transfer->stall);
    box_release(transfer->box);
    free(transfer);
}

static void on_done(void *arg, const FileOutcome *outcome) {
    Transfer *transfer = arg;
    Call *call = transfer->call;
    transfer->job = NULL;
    call_attach(call, NULL, NULL);
    if (transfer->kind == STREAM_READ && !outcome->error)
        call_end(call);
    else
        transfer->done(call, transfer->box, outcome);
    on_over(transfer);
}

static void on_stall(evutil_socket_t fd, short what, void *arg) {
    Transfer *transfer = arg;
    Error error;
    if (transfer->kind == STREAM_READ && !call_has_room(transfer->call)) {
        forgive_guest(transfer);
        return;
    }
    file_job_cancel(transfer->job);
    error_set(&error, ETIMEDOUT, "the sandbox stopped answering");
    on_done(transfer, &(FileOutcome){.error = &error});
}

static void on_body(void *arg, const void *data, size_t size) {
    Transfer *transfer = arg;
    if (transfer->kind != STREAM_WRITE)
        return;
    Stream *stream = file_job_stream(transfer->job);
    note_progress(transfer, size);
    stream_write(stream, LANE_CONTENTS, data, size);
    call_pause(transfer->call, stream_room(stream) == 0);
}

static void on_body_end(void *arg) {
    Transfer *transfer = arg;
    if (transfer->kind == STREAM_WRITE)
        stream_eof(file_job_stream(transfer->job), LANE_CONTENTS);
}

static void on_client_writable(void *arg) {
    Transfer *transfer = arg;
    forgive_guest(transfer);
    stream_pause(file_job_stream(transfer->job), false);
}

void transfer_start(Call *call, Box *box, StreamKind kind, const FileRequest *request,
                    TransferDone *done) {
    static const FileHandler file_handler = {on_opened, on_data, on_guest_writable, on_done};
    static const CallHandler call_handler = {on_body, on_body_end, on_client_writable, on_over};
    Error error;
    Transfer *transfer = NEW(Transfer);
    *transfer = (Transfer){
        .call = call,
        .box = box_hold(box),
        .kind = kind,
        .done = done,
        .pace = transfer_pace(call),
        .stall = timer_new(call->service->base, on_stall, transfer),
    };
    call_attach(call, &call_handler, transfer);
    note_progress(transfer, 0);
    bool takes_memory =
        kind != STREAM_READ && kind != STREAM_LIST && kind != STREAM_STAT && kind != STREAM_REMOVE;
    if (!takes_memory || box_promise_memory(box, &error) == 0)
        transfer->job =
            file_job_start(box->sandbox, kind, request, &file_handler, transfer, &error);
    if (!transfer->job)
        on_done(transfer, &(FileOutcome){.error = &error});
}

const char *entry_type_name(const Entry *entry) {
    if (S_ISREG(entry->mode))
        return "file";
    if (S_ISDIR(entry->mode))
        return "directory";
    return S_ISLNK(entry->mode) ? "symlink" : "other";
}

json_t *entry_to_json(const Entry *entry, const char *path) {
    char modified[TIMESTAMP_SIZE];
    return json_pack("{so ss sI si ss so}", "path", json_from_text(path), "type",
                     entry_type_name(entry), "size", (json_int_t)MIN(entry->size, INT64_MAX),
                     "mode", (int)(entry->mode & 0777), "modified_at",
                     timestamp_format((double)entry->modified_ns / 1e9, modified), "link",
                     json_from_text(S_ISLNK(entry->mode) ? entry->link : NULL));
}
