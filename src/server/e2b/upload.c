/* POST /files: one file as the whole body, perhaps gzipped, or any number as multipart. They are
 * written one after another. The body is read only as fast as the sandbox takes it, and inflated a
 * piece at a time, so memory use depends neither on its size nor on how well it compresses. */
#define ZLIB_CONST
#include <ctype.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/path.h"
#include "http/url.h"
#include "sandbox/files.h"
#include "server/e2b/account.h"
#include "server/e2b/entry.h"
#include "server/e2b/framing/multipart.h"
#include "server/e2b/routes.h"
#include "server/http/transfer.h"

#define LABEL_FIELD "X-Metadata-"
#define LABEL_NAME_MAX 246 /* with its prefix, the longest name of an extended attribute */
#define ANSWER_MAX (4 * MIB)
#define GZIP_ONLY (16 + MAX_WBITS)

typedef enum UploadStep { WAIT, GO_ON } UploadStep;

typedef struct FileUpload FileUpload;

struct FileUpload {
    Call *call;
    Box *box;
    char *path; /* from the query, or NULL */
    E2bAccount account;
    Strv labels;
    /* Uses some of `input`, and returns a Step or a failure. */
    int (*step)(FileUpload *upload, Error *error);
    Buf input;
    bool body_ended;
    Multipart parts;
    z_stream gzip;
    bool gzip_ended; /* so far; another member may follow */
    FileJob *job;
    bool committing; /* the job has had all of its file */
    Buf answer;      /* a JSON list, not yet closed */
    size_t written;
    Pace pace; /* the sandbox's; the client's is the connection's concern */
    struct event *stall;
};

static void advance(FileUpload *upload);

static void on_guest_writable(void *arg) {
    advance(arg);
}

static void on_written(void *arg, const FileOutcome *outcome) {
    FileUpload *upload = arg;
    upload->job = NULL;
    if (outcome->error || !upload->committing) {
        e2b_fail(upload->call, outcome->error ?: &(Error){EPROTO, "the file was closed early"});
        return;
    }
    const Entry *entry = outcome->entry;
    cleanup_json json_t *written = json_pack(
        "{so ss so so*}", "name", json_from_text(path_basename(entry->path)), "type", "file",
        "path", json_from_text(entry->path), "metadata", e2b_labels_to_json(entry));
    put_u8(&upload->answer, upload->written++ ? ',' : '[');
    json_append(&upload->answer, written, 0);
    upload->committing = false;
    pace_restart(&upload->pace);
    advance(upload);
}

static int begin_file(FileUpload *upload, const char *given, Error *error) {
    static const FileHandler handler = {.writable = on_guest_writable, .done = on_written};
    if (!given || !*given)
        return fail(error, EINVAL, "a file needs a path, in the query or as its part's filename");
    if (buf_size(&upload->answer) > ANSWER_MAX)
        return fail(error, EMSGSIZE, "too many files in one request; the first %zu were written",
                    upload->written);
    if (call_hold(upload->call, buf_size(&upload->answer), error) < 0)
        return fail_prefix(error, "only the first %zu files were written", upload->written);
    cleanup_free char *path = e2b_path_from(upload->account.home, given);
    FileRequest request = {.path = path, .user = upload->account.user, .labels = upload->labels};
    upload->job =
        file_job_start(upload->box->sandbox, STREAM_WRITE, &request, &handler, upload, error);
    return upload->job ? 0 : error_negative(-error->code);
}

static void put_contents(FileUpload *upload, const void *data, size_t size) {
    pace_credit(&upload->pace, size);
    if (upload->job && size > 0)
        stream_write(file_job_stream(upload->job), LANE_CONTENTS, data, size);
}

static void end_file(FileUpload *upload) {
    upload->committing = upload->job != NULL;
    if (upload->job)
        stream_eof(file_job_stream(upload->job), LANE_CONTENTS);
}

static int step_plain(FileUpload *upload, Error *error) {
    put_contents(upload, buf_data(&upload->input), buf_size(&upload->input));
    buf_clear(&upload->input);
    if (upload->body_ended)
        end_file(upload);
    return WAIT;
}

static int step_gzip(FileUpload *upload, Error *error) {
    z_stream *gzip = &upload->gzip;
    uint8_t piece[MUX_DATA_MAX];
    if (upload->gzip_ended && buf_size(&upload->input) == 0)
        return step_plain(upload, error);
    if (upload->gzip_ended)
        inflateReset(gzip);
    gzip->next_in = (const uint8_t *)buf_data(&upload->input);
    gzip->avail_in = (unsigned)buf_size(&upload->input);
    gzip->next_out = piece;
    gzip->avail_out = sizeof piece;
    int result = inflate(gzip, Z_NO_FLUSH);
    if (result == Z_BUF_ERROR && !upload->body_ended)
        return WAIT;
    if (result != Z_OK && result != Z_STREAM_END)
        return fail(error, EINVAL, "the body is not whole gzip: %s", gzip->msg ?: "it ends early");
    upload->gzip_ended = result == Z_STREAM_END;
    buf_drain(&upload->input, buf_size(&upload->input) - gzip->avail_in);
    put_contents(upload, piece, sizeof piece - gzip->avail_out);
    return GO_ON;
}

/* A path in the query is for one file. It is all that a signed URL allows. */
static int begin_part(FileUpload *upload, Error *error) {
    const Multipart *part = &upload->parts;
    if (!part->name || !streq(part->name, "file"))
        return 0;
    if (upload->path && upload->written > 0)
        return fail(error, EINVAL, "with a path in the query, only one file can be sent");
    return begin_file(upload, upload->path ?: part->filename, error);
}

static int step_multipart(FileUpload *upload, Error *error) {
    cleanup_buf Buf contents = {0};
    int event = multipart_next(&upload->parts, &upload->input, &contents, error);
    TRY(event);
    if (event == MULTIPART_BEGIN)
        TRY(begin_part(upload, error));
    put_contents(upload, buf_data(&contents), buf_size(&contents));
    if (event == MULTIPART_END)
        end_file(upload);
    if (event != MULTIPART_MORE)
        return GO_ON;
    if (upload->body_ended && !multipart_is_complete(&upload->parts))
        return fail(error, EINVAL, "the body ends before its closing boundary");
    if (upload->body_ended && upload->written == 0)
        return fail(error, EINVAL, "the body has no part named \"file\"");
    return WAIT;
}

static bool is_held_up(FileUpload *upload) {
    return upload->job && (upload->committing || stream_room(file_job_stream(upload->job)) == 0);
}

static void advance(FileUpload *upload) {
    Error error;
    int step = GO_ON;
    while (step == GO_ON && upload->call->client && !is_held_up(upload))
        step = upload->step(upload, &error);
    event_del(upload->stall);
    double left_ms = pace_wait(&upload->pace, is_held_up(upload));
    if (is_held_up(upload))
        timer_set(upload->stall, left_ms);
    if (step < 0) {
        file_job_cancel(TAKE(upload->job));
        e2b_fail(upload->call, &error);
    } else if (upload->body_ended && !upload->job) {
        put_u8(&upload->answer, ']');
        call_reply(upload->call, 200, "application/json", buf_data(&upload->answer),
                   buf_size(&upload->answer));
    } else {
        call_pause(upload->call, is_held_up(upload));
    }
}

static void on_stall(evutil_socket_t fd, short what, void *arg) {
    FileUpload *upload = arg;
    file_job_cancel(TAKE(upload->job));
    e2b_fail(upload->call, &(Error){ETIMEDOUT, "the sandbox stopped answering"});
}

static void on_body(void *arg, const void *data, size_t size) {
    FileUpload *upload = arg;
    buf_add(&upload->input, data, size);
    advance(upload);
}

static void on_body_end(void *arg) {
    FileUpload *upload = arg;
    upload->body_ended = true;
    advance(upload);
}

static void on_over(void *arg) {
    FileUpload *upload = arg;
    file_job_cancel(upload->job);
    event_free(upload->stall);
    box_release(upload->box);
    free(upload->path);
    strv_clear(&upload->labels);
    buf_clear(&upload->input);
    buf_clear(&upload->answer);
    multipart_clear(&upload->parts);
    inflateEnd(&upload->gzip);
    free(upload);
}

/* The names are in lower case, since HTTP does not keep theirs. */
static int read_labels(const HttpHead *head, Strv *labels, Error *error) {
    size_t total = 0;
    for (const HttpField *field = head->fields; field < head->fields + head->field_count; field++) {
        if (strncasecmp(field->name, LABEL_FIELD, strlen(LABEL_FIELD)) != 0)
            continue;
        cleanup_free char *name = xstrdup(field->name + strlen(LABEL_FIELD));
        for (char *at = name; *at; at++)
            *at = (char)tolower((uint8_t)*at);
        total += FILE_LABEL_OVERHEAD + strlen(name) + strlen(field->value);
        if (!*name || strlen(name) > LABEL_NAME_MAX || total > FILE_LABELS_MAX)
            return fail(error, EINVAL,
                        "a file's metadata has keys of 1 to %d bytes, and %d bytes in all",
                        LABEL_NAME_MAX, FILE_LABELS_MAX);
        env_putf(labels, "%s=%s", name, field->value);
    }
    return 0;
}

static int begin(FileUpload *upload, Error *error) {
    const HttpHead *head = &upload->call->head;
    const char *encoding = http_get(head, "Content-Encoding") ?: "identity";
    bool has_parts = http_has_token(head, "Content-Type", "multipart/form-data");
    bool is_gzip = strcasecmp(encoding, "gzip") == 0 && !has_parts;
    if (!is_gzip && strcasecmp(encoding, "identity") != 0)
        return fail(error, EINVAL, "the only Content-Encoding is gzip, of a single raw file");
    TRY(read_labels(head, &upload->labels, error));
    TRY(box_promise_memory(upload->box, error));
    upload->step = has_parts ? step_multipart : is_gzip ? step_gzip : step_plain;
    if (has_parts)
        return multipart_init(&upload->parts, http_get(head, "Content-Type"), error);
    if (is_gzip && inflateInit2(&upload->gzip, GZIP_ONLY) != Z_OK)
        return fail(error, ENOMEM, "cannot begin to inflate the body");
    return begin_file(upload, upload->path, error);
}

void e2b_upload(Call *call) {
    static const CallHandler handler = {on_body, on_body_end, .over = on_over};
    const E2bSandbox *e2b = e2b_sandbox_for(call);
    Error error;
    if (!e2b)
        return;
    FileUpload *upload = NEW(FileUpload);
    *upload = (FileUpload){
        .call = call,
        .box = box_hold(e2b->box),
        .path = url_query_get(call->query, "path"),
        .pace = transfer_pace(call),
        .stall = timer_new(call->service->base, on_stall, upload),
    };
    if (upload->path && !*upload->path)
        free(TAKE(upload->path));
    call_attach(call, &handler, upload);
    if (e2b_account_of(call, e2b, &upload->account, &error) < 0 || begin(upload, &error) < 0)
        e2b_fail(call, &error);
}
