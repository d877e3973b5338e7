#include "sandbox/files.h"

#include "base/alloc.h"
#include "base/path.h"

struct FileJob {
    Sandbox *sandbox;
    StreamKind kind;
    Stream *stream;
    const FileHandler *handler;
    void *arg;
    Entry entry; /* its path is NULL until it has come */
    uint64_t received;
    Buf list;
    char *truncated;
};

static void job_free(FileJob *job) {
    entry_clear(&job->entry);
    buf_clear(&job->list);
    free(job->truncated);
    free(job);
}

static bool on_note(void *arg, unsigned kind, Reader *payload) {
    FileJob *job = arg;
    if (kind == NOTE_TRUNCATED && !job->truncated) {
        job->truncated = get_string(payload, sizeof(Error));
        return reader_done(payload);
    }
    if (kind != NOTE_ENTRY || job->entry.path)
        return false;
    get_entry(payload, &job->entry);
    if (!reader_done(payload))
        return false;
    if (job->kind == STREAM_READ && job->handler->opened)
        job->handler->opened(job->arg, &job->entry);
    return true;
}

static void on_data(void *arg, unsigned lane, const void *data, size_t size) {
    FileJob *job = arg;
    job->received += size;
    if (job->kind == STREAM_LIST && job->received <= LIST_BYTES_MAX)
        buf_add(&job->list, data, size);
    else if (job->kind != STREAM_READ || job->received > job->entry.size)
        sandbox_fail(job->sandbox, &(Error){EPROTO, "the sandbox sent more than a file's size"});
    else if (job->handler->data)
        job->handler->data(job->arg, data, size);
}

static void on_writable(void *arg) {
    FileJob *job = arg;
    if (job->handler->writable)
        job->handler->writable(job->arg);
}

static bool is_plain_relative(const char *path) {
    cleanup_free char *normal = path_normalize(path);
    return path_check_relative(path, NULL) == 0 && streq(normal, path) && !streq(path, ".");
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const Entry *)a)->path, ((const Entry *)b)->path);
}

/* How many folders lie above the entries, which are sorted. Each may be made on the host. */
static size_t count_folders(const Entry *entries, size_t count) {
    size_t folders = 0;
    for (size_t i = 0; i < count; i++) {
        const char *path = entries[i].path, *before = i > 0 ? entries[i - 1].path : "";
        for (; *path && *path == *before; path++)
            before++;
        for (; *path; path++)
            folders += *path == '/';
    }
    return folders;
}

static bool parse_list(const Buf *list, Entry **entries, size_t *count) {
    Reader reader = reader_of(buf_data(list), buf_size(list));
    while (reader.left > 0 && !reader.bad && *count < LIST_ENTRIES_MAX) {
        Entry *entry = APPEND(*entries, *count);
        get_entry(&reader, entry);
        reader.bad |= !is_plain_relative(entry->path);
    }
    if (*count > 0)
        qsort(*entries, *count, sizeof **entries, by_path);
    return reader_done(&reader) && count_folders(*entries, *count) <= LIST_ENTRIES_MAX;
}

static bool is_complete(const FileJob *job) {
    if (job->kind == STREAM_LIST)
        return job->received <= LIST_BYTES_MAX;
    return job->kind == STREAM_REMOVE ||
           (job->entry.path && job->received == (job->kind == STREAM_READ ? job->entry.size : 0));
}

static void on_closed(void *arg, const Error *why) {
    static const Error malformed = {EPROTO, "the sandbox's answer about a file is malformed"};
    FileJob *job = arg;
    Entry *entries = NULL;
    size_t count = 0;
    FileOutcome outcome = {.error = why};
    if (!why->code && is_complete(job) && parse_list(&job->list, &entries, &count)) {
        outcome = (FileOutcome){NULL, job->entry.path ? &job->entry : NULL, entries, count,
                                job->truncated};
    } else if (!why->code) {
        sandbox_fail(job->sandbox, &malformed);
        outcome.error = &malformed;
    }
    job->handler->done(job->arg, &outcome);
    for (size_t i = 0; i < count; i++)
        entry_clear(&entries[i]);
    free(entries);
    job_free(job);
}

FileJob *file_job_start(Sandbox *sandbox, StreamKind kind, const FileRequest *request,
                        const FileHandler *handler, void *arg, Error *error) {
    static const StreamHandler stream_handler = {on_data, NULL, on_note, on_writable, on_closed};
    cleanup_buf Buf payload = {0};
    put_file_request(&payload, request);
    cleanup_free FileJob *job = NEW(FileJob);
    *job = (FileJob){.sandbox = sandbox, .kind = kind, .handler = handler, .arg = arg};
    job->stream = sandbox_open(sandbox, kind, &payload, &stream_handler, job, error);
    return job->stream ? TAKE(job) : NULL;
}

Stream *file_job_stream(FileJob *job) {
    return job->stream;
}

void file_job_cancel(FileJob *job) {
    if (!job)
        return;
    stream_close(job->stream, &(Error){ECANCELED, "cancelled"});
    job_free(job);
}

static void send_unheard(Sandbox *sandbox, StreamKind kind, const FileRequest *request) {
    static const StreamHandler deaf = {0};
    cleanup_buf Buf payload = {0};
    put_file_request(&payload, request);
    sandbox_open(sandbox, kind, &payload, &deaf, NULL, NULL);
}

void file_send_mkdir(Sandbox *sandbox, const char *path, const char *user) {
    send_unheard(sandbox, STREAM_MKDIR, &(FileRequest){.path = path, .user = user});
}

void file_send_remove(Sandbox *sandbox, const char *path) {
    send_unheard(sandbox, STREAM_REMOVE, &(FileRequest){.path = path});
}
