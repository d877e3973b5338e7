#include "wire/mux.h"

#include <stdio.h>
#include <sys/queue.h>

#include "base/alloc.h"

#define HEADER_SIZE 10
/* DATA waits while this much is unwritten, so a peer that grants credit but does not read cannot
 * fill our memory. */
#define OUTPUT_HIGH (256 * KIB)
/* Other frames cannot wait. A peer that provokes this many and reads none is cut off. */
#define OUTPUT_MAX (16 * MIB)
#define ERRNO_MAX 4095

typedef enum FrameType {
    FRAME_OPEN = 1,
    FRAME_DATA,
    FRAME_EOF,
    FRAME_NOTE,
    FRAME_CREDIT,
    FRAME_CLOSE,
} FrameType;

typedef struct FrameHeader {
    uint8_t type, tag;
    uint32_t stream, size;
} FrameHeader;

struct Stream {
    LIST_ENTRY(Stream) link;
    Mux *mux;
    uint32_t id;
    const StreamHandler *handler;
    void *arg;
    Buf queue;      /* whole frames that wait for credit */
    size_t credit;  /* what we may send */
    size_t owed;    /* received and not yet credited */
    unsigned ended; /* lanes on which the peer has sent EOF, as bits */
    bool paused, starved;
    bool dead; /* freed by the next sweep, since a caller up the stack may still hold it */
};

struct Mux {
    MuxSide side;
    const MuxHandler *handler;
    void *arg;
    LIST_HEAD(, Stream) streams;
    uint32_t last_id[2]; /* by the side that opened it */
    size_t open_count[2];
    Buf input, output;
    bool holding;
    uint32_t last_unheld; /* of our own streams */
    Buf held;             /* the frames of later ones, which have no credit */
    bool ending;
};

static const StreamHandler DEAF = {0};

static MuxSide opener_of(uint32_t id) {
    return id % 2 ? MUX_HOST : MUX_GUEST;
}

static FrameHeader get_header(const void *data) {
    Reader reader = reader_of(data, HEADER_SIZE);
    FrameHeader header = {.type = get_u8(&reader)};
    header.tag = get_u8(&reader);
    header.stream = get_u32(&reader);
    header.size = get_u32(&reader);
    return header;
}

static void put_frame(Buf *out, FrameHeader header, const void *payload) {
    put_u8(out, header.type);
    put_u8(out, header.tag);
    put_u32(out, header.stream);
    put_bytes(out, payload, header.size);
}

static bool is_held(const Mux *mux, uint32_t id) {
    return mux->holding && opener_of(id) == mux->side && id > mux->last_unheld;
}

static void send_frame(Mux *mux, FrameHeader header, const void *payload) {
    bool was_idle = buf_size(&mux->output) == 0;
    put_frame(is_held(mux, header.stream) ? &mux->held : &mux->output, header, payload);
    if (was_idle && !mux->ending && mux->handler->has_output)
        mux->handler->has_output(mux->arg);
}

static Stream *add_stream(Mux *mux, uint32_t id) {
    Stream *stream = NEW(Stream);
    *stream = (Stream){
        .mux = mux, .id = id, .handler = &DEAF, .credit = is_held(mux, id) ? 0 : MUX_WINDOW};
    LIST_INSERT_HEAD(&mux->streams, stream, link);
    mux->last_id[opener_of(id)] = id;
    mux->open_count[opener_of(id)]++;
    return stream;
}

static void retire(Stream *stream) {
    stream->dead = true;
    stream->handler = &DEAF;
    stream->mux->open_count[opener_of(stream->id)]--;
    buf_clear(&stream->queue);
}

static void retire_and_tell(Stream *stream, const Error *why) {
    const StreamHandler *handler = stream->handler;
    retire(stream);
    if (handler->closed)
        handler->closed(stream->arg, why);
}

static void sweep(Mux *mux) {
    for (Stream *stream = LIST_FIRST(&mux->streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        if (stream->dead) {
            LIST_REMOVE(stream, link);
            free(stream);
        }
    }
}

static bool may_send(const Stream *stream, FrameHeader header) {
    return header.type != FRAME_DATA ||
           (header.size <= stream->credit && buf_size(&stream->mux->output) < OUTPUT_HIGH);
}

static void send_on(Stream *stream, FrameHeader header, const void *payload) {
    send_frame(stream->mux, header, payload);
    if (header.type == FRAME_DATA)
        stream->credit -= header.size;
    if (header.type == FRAME_CLOSE)
        retire(stream);
}

static void send_in_order(Stream *stream, FrameHeader header, const void *payload) {
    if (buf_size(&stream->queue) == 0 && may_send(stream, header))
        send_on(stream, header, payload);
    else
        put_frame(&stream->queue, header, payload);
}

/* Sends what was waiting, then wakes a producer that had been told to stop. */
static void advance(Stream *stream) {
    while (buf_size(&stream->queue) > 0) {
        FrameHeader header = get_header(buf_data(&stream->queue));
        if (!may_send(stream, header))
            return;
        send_on(stream, header, buf_data(&stream->queue) + HEADER_SIZE);
        buf_drain(&stream->queue, HEADER_SIZE + header.size);
    }
    if (stream->starved && stream_room(stream) > 0) {
        stream->starved = false;
        if (stream->handler->writable)
            stream->handler->writable(stream->arg);
    }
}

/* A quarter of the window is held back at most, which leaves room for the largest DATA frame. */
static void give_credit(Stream *stream) {
    if (stream->dead || stream->paused || stream->owed < MUX_WINDOW / 4)
        return;
    cleanup_buf Buf amount = {0};
    put_u32(&amount, (uint32_t)stream->owed);
    stream->owed = 0;
    send_frame(stream->mux, (FrameHeader){FRAME_CREDIT, 0, stream->id, 4}, buf_data(&amount));
}

Mux *mux_new(MuxSide side, const MuxHandler *handler, void *arg) {
    Mux *mux = NEW(Mux);
    *mux = (Mux){.side = side, .handler = handler, .arg = arg};
    return mux;
}

void mux_free(Mux *mux, const char *reason) {
    if (!mux)
        return;
    Error why;
    error_set_kind(&why, ERROR_SANDBOX_GONE, "%s", reason);
    mux->ending = true;
    Stream *stream;
    LIST_FOREACH (stream, &mux->streams, link)
        if (!stream->dead)
            retire_and_tell(stream, &why);
    sweep(mux);
    buf_clear(&mux->input);
    buf_clear(&mux->held);
    buf_clear(&mux->output);
    free(mux);
}

void mux_hold_new_streams(Mux *mux, bool holding) {
    Stream *stream;
    LIST_FOREACH (stream, &mux->streams, link)
        if (!holding && is_held(mux, stream->id))
            stream->credit = MUX_WINDOW;
    mux->holding = holding;
    mux->last_unheld = mux->last_id[mux->side];
    buf_add(&mux->output, buf_data(&mux->held), buf_size(&mux->held));
    if (buf_size(&mux->held) > 0 && mux->handler->has_output)
        mux->handler->has_output(mux->arg);
    buf_clear(&mux->held);
}

static bool on_open(Mux *mux, FrameHeader header, Reader *payload) {
    MuxSide opener = opener_of(header.stream);
    if (opener == mux->side || header.stream <= mux->last_id[opener])
        return false;
    Stream *stream = add_stream(mux, header.stream);
    if (mux->open_count[opener] <= MUX_STREAMS_MAX)
        return mux->handler->open(mux->arg, stream, header.tag, payload);
    stream_close(stream, &(Error){EMFILE, "too many streams are open"});
    return true;
}

static bool on_data(Stream *stream, FrameHeader header, Reader *payload) {
    if (header.tag >= MUX_LANES || stream->ended & 1U << header.tag || header.size == 0 ||
        header.size > MUX_WINDOW - stream->owed)
        return false;
    stream->owed += header.size;
    if (stream->handler->data)
        stream->handler->data(stream->arg, header.tag, payload->next, header.size);
    give_credit(stream);
    return true;
}

static bool on_eof(Stream *stream, FrameHeader header, Reader *payload) {
    if (header.tag >= MUX_LANES || stream->ended & 1U << header.tag || header.size > 0)
        return false;
    stream->ended |= 1U << header.tag;
    if (stream->handler->eof)
        stream->handler->eof(stream->arg, header.tag);
    return true;
}

static bool on_note(Stream *stream, FrameHeader header, Reader *payload) {
    return !stream->handler->note || stream->handler->note(stream->arg, header.tag, payload);
}

static bool on_credit(Stream *stream, FrameHeader header, Reader *payload) {
    uint32_t amount = get_u32(payload);
    if (!reader_done(payload) || amount > MUX_WINDOW - stream->credit)
        return false;
    stream->credit += amount;
    advance(stream);
    return true;
}

/* The peer may be hostile, so the error that it sends has no kind. */
static bool on_close(Stream *stream, FrameHeader header, Reader *payload) {
    Error why = {.code = get_u16(payload)};
    cleanup_free char *message = get_string(payload, sizeof why.message - 1);
    if (!reader_done(payload) || why.code > ERRNO_MAX)
        return false;
    snprintf(why.message, sizeof why.message, "%s", message);
    retire_and_tell(stream, &why);
    return true;
}

static const struct {
    const char *name;
    size_t size_max;
    bool (*handle)(Stream *stream, FrameHeader header, Reader *payload);
} FRAMES[] = {
    [FRAME_OPEN] = {"OPEN", MUX_NOTE_MAX, NULL},
    [FRAME_DATA] = {"DATA", MUX_DATA_MAX, on_data},
    [FRAME_EOF] = {"EOF", 0, on_eof},
    [FRAME_NOTE] = {"NOTE", MUX_NOTE_MAX, on_note},
    [FRAME_CREDIT] = {"CREDIT", 4, on_credit},
    [FRAME_CLOSE] = {"CLOSE", MUX_NOTE_MAX, on_close},
};

static int check_header(const Mux *mux, FrameHeader header, Error *error) {
    if (header.type < FRAME_OPEN || header.type > FRAME_CLOSE)
        return fail(error, EPROTO, "a frame has the unknown type %u", header.type);
    bool from_host = header.type == FRAME_OPEN && mux->side == MUX_GUEST;
    if (header.size > (from_host ? MUX_HOST_REQUEST_MAX : FRAMES[header.type].size_max))
        return fail(error, EPROTO, "a %s frame claims %u bytes", FRAMES[header.type].name,
                    header.size);
    return 0;
}

static bool dispatch(Mux *mux, FrameHeader header, Reader *payload) {
    if (header.type == FRAME_OPEN)
        return on_open(mux, header, payload);
    Stream *stream;
    LIST_FOREACH (stream, &mux->streams, link)
        if (stream->id == header.stream && !stream->dead)
            return FRAMES[header.type].handle(stream, header, payload);
    /* Frames cross a CLOSE in flight, so a stream that once existed is no error. */
    return header.stream > 0 && header.stream <= mux->last_id[opener_of(header.stream)];
}

/* Returns how many bytes were whole frames. */
static ssize_t handle_frames(Mux *mux, const char *data, size_t size, Error *error) {
    size_t at = 0;
    while (size - at >= HEADER_SIZE) {
        FrameHeader header = get_header(data + at);
        TRY(check_header(mux, header, error));
        if (size - at - HEADER_SIZE < header.size)
            break;
        Reader payload = reader_of(data + at + HEADER_SIZE, header.size);
        if (!dispatch(mux, header, &payload))
            return fail(error, EPROTO, "a %s frame (tag %u, stream %u) breaks the protocol",
                        FRAMES[header.type].name, header.tag, header.stream);
        if (buf_size(&mux->output) > OUTPUT_MAX)
            return fail(error, EPROTO, "the peer sends but does not read");
        sweep(mux);
        at += HEADER_SIZE + header.size;
    }
    return (ssize_t)at;
}

int mux_feed(Mux *mux, const void *data, size_t size, Error *error) {
    const char *next = data;
    /* Only a frame that spans two feeds is copied: first its header, then the rest. */
    while (size > 0 && buf_size(&mux->input) > 0) {
        size_t have = buf_size(&mux->input);
        size_t whole =
            HEADER_SIZE + (have < HEADER_SIZE ? 0 : get_header(buf_data(&mux->input)).size);
        size_t taken = MIN(whole - have, size);
        buf_add(&mux->input, next, taken);
        next += taken;
        size -= taken;
        ssize_t used = handle_frames(mux, buf_data(&mux->input), have + taken, error);
        TRY((int)used);
        buf_drain(&mux->input, (size_t)used);
    }
    ssize_t used = handle_frames(mux, next, size, error);
    TRY((int)used);
    buf_add(&mux->input, next + used, size - (size_t)used);
    return 0;
}

int mux_receive(Mux *mux, int fd, Error *error) {
    static char chunk[128 * KIB];
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
    if (got > 0)
        return mux_feed(mux, chunk, (size_t)got, error);
    if (got == 0 || errno == ECONNRESET)
        return fail(error, EPIPE, "the channel closed");
    return errno == EAGAIN ? 0 : fail_errno(error, "cannot read the channel");
}

int mux_flush(Mux *mux, int fd, Error *error) {
    size_t size = buf_size(&mux->output);
    if (size == 0)
        return 0;
    ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, buf_data(&mux->output), size));
    if (wrote < 0 && errno == EAGAIN)
        return 0;
    if (wrote < 0 && errno != EPIPE && errno != ECONNRESET)
        return fail_errno(error, "cannot write to the channel");
    buf_drain(&mux->output, wrote < 0 ? size : (size_t)wrote);

    Stream *stream, *first_served = NULL;
    LIST_FOREACH (stream, &mux->streams, link) {
        size_t before = buf_size(&mux->output);
        advance(stream);
        if (!first_served && buf_size(&mux->output) > before)
            first_served = stream;
    }
    /* The stream goes to the back of the list, or one busy stream would take all the room every
     * time. */
    for (Stream *last = first_served; last; last = LIST_NEXT(last, link))
        if (last != first_served && !LIST_NEXT(last, link)) {
            LIST_REMOVE(first_served, link);
            LIST_INSERT_AFTER(last, first_served, link);
            break;
        }
    sweep(mux);
    return 0;
}

bool mux_has_output(const Mux *mux) {
    return buf_size(&mux->output) > 0;
}

Stream *stream_open(Mux *mux, unsigned kind, const Buf *request, const StreamHandler *handler,
                    void *arg, Error *error) {
    size_t size_max = mux->side == MUX_HOST ? MUX_HOST_REQUEST_MAX : MUX_NOTE_MAX;
    uint32_t last = mux->last_id[mux->side];
    if (mux->ending) {
        error_set_kind(error, ERROR_SANDBOX_GONE, "the sandbox has ended");
    } else if (mux->open_count[mux->side] >= MUX_STREAMS_MAX || last > UINT32_MAX - 2 ||
               buf_size(&mux->held) > OUTPUT_MAX / 4) {
        error_set(error, EMFILE, "the sandbox already has %d operations under way",
                  MUX_STREAMS_MAX);
    } else if (buf_size(request) > size_max) {
        error_set(error, E2BIG, "the request is larger than %zu bytes", size_max);
    } else {
        Stream *stream = add_stream(mux, last == 0 && mux->side == MUX_HOST ? 1 : last + 2);
        stream_attach(stream, handler, arg);
        send_frame(mux, (FrameHeader){FRAME_OPEN, kind, stream->id, buf_size(request)},
                   buf_data(request));
        return stream;
    }
    return NULL;
}

void stream_attach(Stream *stream, const StreamHandler *handler, void *arg) {
    stream->handler = handler;
    stream->arg = arg;
}

void stream_write(Stream *stream, unsigned lane, const void *data, size_t size) {
    for (size_t at = 0; at < size; at += MUX_DATA_MAX)
        send_in_order(stream,
                      (FrameHeader){FRAME_DATA, lane, stream->id, MIN(size - at, MUX_DATA_MAX)},
                      (const char *)data + at);
}

size_t stream_room(Stream *stream) {
    bool blocked = buf_size(&stream->queue) > 0 || buf_size(&stream->mux->output) >= OUTPUT_HIGH;
    size_t room = blocked ? 0 : stream->credit;
    stream->starved |= room == 0;
    return room;
}

void stream_eof(Stream *stream, unsigned lane) {
    send_in_order(stream, (FrameHeader){FRAME_EOF, lane, stream->id, 0}, NULL);
}

void stream_note(Stream *stream, unsigned kind, const Buf *payload) {
    send_frame(stream->mux,
               (FrameHeader){FRAME_NOTE, kind, stream->id, payload ? buf_size(payload) : 0},
               payload ? buf_data(payload) : NULL);
}

void stream_pause(Stream *stream, bool paused) {
    stream->paused = paused;
    give_credit(stream);
}

void stream_close(Stream *stream, const Error *why) {
    if (!stream || stream->dead)
        return;
    cleanup_buf Buf payload = {0};
    put_u16(&payload, why ? why->code : 0);
    put_string(&payload, why ? why->message : "");
    if (why)
        buf_clear(&stream->queue);
    stream->handler = &DEAF;
    stream_pause(stream, false);
    send_in_order(stream, (FrameHeader){FRAME_CLOSE, 0, stream->id, buf_size(&payload)},
                  buf_data(&payload));
}
