/* Streams over the one channel between the engine and hutch-init. Both ends run this code, and each
 * takes the other for hostile: any frame that breaks a rule fails the whole channel.
 *
 * A frame is a header of type (1 byte), tag (1), stream (4) and length (4), then the payload.
 *
 *   OPEN    tag is the kind of stream; the payload is its request. The host's ids are odd.
 *   DATA    tag is the lane. A stream's lanes share one order and one window.
 *   EOF     no more DATA on that lane.
 *   NOTE    a small message, outside flow control; it may overtake DATA that waits for credit.
 *   CREDIT  the sender may send this many more bytes.
 *   CLOSE   ends the stream both ways, with an errno (0 for success) and a sentence.
 *
 * wire/messages.h gives the kinds, lanes and notes their meaning. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define MUX_WINDOW (256 * KIB)
#define MUX_DATA_MAX (64 * KIB)
#define MUX_NOTE_MAX (16 * KIB)
#define MUX_HOST_REQUEST_MAX (4 * MIB) /* a guest's requests are bounded like notes */
#define MUX_STREAMS_MAX 512            /* that one end has opened and not closed */
#define MUX_LANES 4

typedef struct Mux Mux;
typedef struct Stream Stream;

/* Any member may be NULL. Callbacks come from mux_feed(), mux_flush() and mux_free() only, never
 * from a stream_ function. They may use and close any stream, but not free the Mux. */
typedef struct StreamHandler {
    /* Credit goes back when this returns, unless the stream is paused. */
    void (*data)(void *arg, unsigned lane, const void *data, size_t size);
    void (*eof)(void *arg, unsigned lane);
    /* False means malformed, which fails the channel. */
    bool (*note)(void *arg, unsigned kind, Reader *payload);
    /* stream_room() was 0 and no longer is. */
    void (*writable)(void *arg);
    /* The peer closed the stream (why->code is 0 for success), or the channel ended
     * (ERROR_SANDBOX_GONE). The Stream is gone. Not called after this end's own stream_close(). */
    void (*closed)(void *arg, const Error *why);
} StreamHandler;

typedef struct MuxHandler {
    /* The peer opened a stream: attach to it or close it. False fails the channel. */
    bool (*open)(void *arg, Stream *stream, unsigned kind, Reader *request);
    /* There is output where there was none: arrange for mux_flush(). May be NULL. */
    void (*has_output)(void *arg);
} MuxHandler;

typedef enum MuxSide { MUX_GUEST, MUX_HOST } MuxSide;

Mux *mux_new(MuxSide side, const MuxHandler *handler, void *arg);
/* Every open stream hears `closed`, with ERROR_SANDBOX_GONE and `reason`. */
void mux_free(Mux *mux, const char *reason);

/* Handles bytes from the peer. After a failure the Mux can only be freed. */
int mux_feed(Mux *mux, const void *data, size_t size, Error *error);
/* One read from a non-blocking descriptor, then mux_feed(). -EPIPE at its end. */
int mux_receive(Mux *mux, int fd, Error *error);
/* Writes what a non-blocking descriptor will take. A closed peer discards, and is left for
 * mux_receive() to report once its last frames have been read. */
int mux_flush(Mux *mux, int fd, Error *error);
bool mux_has_output(const Mux *mux);
/* The peer hears nothing of the streams that this end opens while it holds them. */
void mux_hold_new_streams(Mux *mux, bool holding);

/* NULL, with `error` set, if there are too many streams or the request is too large. */
Stream *stream_open(Mux *mux, unsigned kind, const Buf *request, const StreamHandler *handler,
                    void *arg, Error *error);
void stream_attach(Stream *stream, const StreamHandler *handler, void *arg);

/* Always takes all of `data`, queueing what the window cannot. A producer without an end writes
 * while stream_room() is not 0, then waits for `writable`. */
void stream_write(Stream *stream, unsigned lane, const void *data, size_t size);
size_t stream_room(Stream *stream);
void stream_eof(Stream *stream, unsigned lane);
/* `payload` may be NULL. */
void stream_note(Stream *stream, unsigned kind, const Buf *payload);
/* Withholds credit: at most MUX_WINDOW more bytes arrive until the stream is resumed. */
void stream_pause(Stream *stream, bool paused);
/* Gives the stream up; NULL is accepted. With no `why` queued data is sent first, else dropped. */
void stream_close(Stream *stream, const Error *why);
