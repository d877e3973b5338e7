#include "sandbox/changes.h"

#include "base/alloc.h"
#include "base/path.h"

struct Changes {
    Sandbox *sandbox;
    Stream *stream;
    const ChangesHandler *handler;
    void *arg;
    Buf unread; /* the start of a change whose end has not come */
    bool watching;
};

static void changes_free(Changes *changes) {
    buf_clear(&changes->unread);
    free(changes);
}

static bool on_note(void *arg, unsigned kind, Reader *payload) {
    Changes *changes = arg;
    if (kind != NOTE_WATCHING || changes->watching)
        return false;
    changes->watching = true;
    changes->handler->watching(changes->arg);
    return true;
}

static bool deliver(Changes *changes, Reader change) {
    cleanup(entry_clear) Entry entry = {0};
    unsigned kind = get_u8(&change);
    get_entry(&change, &entry);
    if (!reader_done(&change) || kind >= CHANGE_KINDS || path_check_relative(entry.path, NULL) < 0)
        return false;
    changes->handler->changed(changes->arg, kind, &entry);
    return true;
}

static void on_data(void *arg, unsigned lane, const void *data, size_t size) {
    Changes *changes = arg;
    Buf *unread = &changes->unread;
    bool sound = changes->watching;
    buf_add(unread, data, size);
    while (sound) {
        Reader reader = reader_of(buf_data(unread), buf_size(unread));
        const void *change = get_bytes(&reader, &size);
        if (reader.bad && buf_size(unread) <= MUX_NOTE_MAX)
            return;
        sound = !reader.bad && deliver(changes, reader_of(change, size));
        buf_drain(unread, sound ? buf_size(unread) - reader.left : 0);
    }
    buf_clear(unread);
    sandbox_fail(changes->sandbox, &(Error){EPROTO, "the sandbox reported a malformed change"});
}

static void on_closed(void *arg, const Error *why) {
    Changes *changes = arg;
    changes->handler->failed(changes->arg, why->code ? why : &(Error){EPROTO, "the watch ended"});
    changes_free(changes);
}

Changes *changes_start(Sandbox *sandbox, const char *path, bool recursive,
                       const ChangesHandler *handler, void *arg, Error *error) {
    static const StreamHandler stream_handler = {on_data, NULL, on_note, NULL, on_closed};
    cleanup_buf Buf payload = {0};
    put_file_request(&payload,
                     &(FileRequest){.path = path, .flags = recursive ? FILE_RECURSIVE : 0});
    cleanup_free Changes *changes = NEW(Changes);
    *changes = (Changes){.sandbox = sandbox, .handler = handler, .arg = arg};
    changes->stream =
        sandbox_open(sandbox, STREAM_CHANGES, &payload, &stream_handler, changes, error);
    return changes->stream ? TAKE(changes) : NULL;
}

void changes_pause(Changes *changes, bool paused) {
    stream_pause(changes->stream, paused);
}

void changes_stop(Changes *changes) {
    if (!changes)
        return;
    stream_close(changes->stream, &(Error){ECANCELED, "cancelled"});
    changes_free(changes);
}
